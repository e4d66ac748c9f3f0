package provider

import (
	"errors"
	"strings"

	"github.com/nightjar-run/nightjar/internal/reconcile/money"
)

var errBlank = errors.New("it is blank")

func (s *sheet) currency(f field) money.Currency {
	if f == fieldCurrency && s.at[f] < 0 {
		return s.format.currency
	}
	code, _, err := money.ParseCurrency(s.text(f))
	s.fail(f, err)
	return code
}

// amount reads a cell, in which blank means none. Fees, and so net amounts, are often finer than their currency.
func (s *sheet) amount(f field, code money.Currency) money.Amount {
	text := s.text(f)
	if text == "" {
		return 0
	}
	parse := s.format.writing.Parse
	if f >= fieldNet && f <= fieldInterchange {
		parse = s.format.writing.ParseFine
	}
	amount, err := parse(text, code)
	s.fail(f, err)
	return amount
}

// readAmounts sets the record's money. Its kind is empty if the file has no kind column.
func (s *sheet) readAmounts(r *Record) {
	onlyNet := !r.Kind.Compared() && s.text(fieldCurrency) == "" && s.text(fieldNetCurrency) != ""
	if !onlyNet {
		s.readAmount(r)
	}
	r.Settled, r.Gross = r.Currency, r.Amount
	if s.text(fieldSettledAmount) != "" {
		r.Settled = s.currency(fieldSettledCurrency)
		r.Gross = s.amount(fieldSettledAmount, r.Settled).Abs() * r.Amount.Sign()
	}
	if s.text(fieldNetCurrency) != "" {
		r.Settled = s.currency(fieldNetCurrency)
	}
	for f := fieldFee; f <= fieldInterchange; f++ {
		r.Fee += s.amount(f, r.Settled)
	}
	if s.at[fieldFeeSign] >= 0 && r.Fee != 0 { // A fee that was charged is a debit.
		r.Fee = -r.Fee.Abs() * s.sign(fieldFeeSign)
	}
	if s.text(fieldNet) != "" || s.text(fieldNetDebit) != "" {
		s.readNet(r)
	}
	if s.text(fieldChargedCurrency) != "" && s.text(fieldChargedAmount) != "" {
		r.Currency = s.currency(fieldChargedCurrency)
		r.Amount = s.amount(fieldChargedAmount, r.Currency).Abs() * r.Gross.Sign()
	}
}

func (s *sheet) readAmount(r *Record) {
	r.Currency = s.currency(fieldCurrency)
	if s.text(fieldAmount) == "" && s.text(fieldDebit) == "" && (r.Kind.Compared() || r.Kind == "") {
		s.fail(fieldAmount, errBlank)
	}
	r.Amount = s.amount(fieldAmount, r.Currency) - s.amount(fieldDebit, r.Currency).Abs()
	if s.at[fieldSign] >= 0 && r.Amount != 0 {
		r.Amount = r.Amount.Abs() * s.sign(fieldSign)
	}
	s.written = r.Amount
}

// sign reads a column that tells debits from credits.
func (s *sheet) sign(f field) money.Amount {
	switch strings.ToLower(s.text(f)) {
	case "cr", "c", "credit", "crdt", "h", "+":
		return 1
	case "dr", "d", "db", "debit", "dbit", "s", "-":
		return -1
	}
	s.fail(f, errors.New("it is none of CR, C, credit and +, and none of DR, D, debit and -"))
	return 1
}

// readNet takes the fee to be gross less net, and checks that against the fee columns.
func (s *sheet) readNet(r *Record) {
	net := s.amount(fieldNet, r.Settled) - s.amount(fieldNetDebit, r.Settled).Abs()
	onlyConverted := s.text(fieldNetCurrency) != "" && (r.Settled != r.Currency || r.Amount == 0)
	if onlyConverted { // The file has no gross in the settled currency.
		r.Gross = net + r.Fee
		return
	}
	addsUp := func() bool { return (r.Gross - net).Abs() == r.Fee.Abs() }
	if goesOut := r.Kind.Direction() < 0 || r.Gross < 0; goesOut && r.Gross.Sign() != net.Sign() && !addsUp() {
		// Only one of the two columns is signed.
		r.Amount = -r.Amount.Abs()
		r.Gross = -r.Gross.Abs()
		net = -net.Abs()
	}
	for f := fieldFee; f <= fieldInterchange; f++ {
		if s.text(f) != "" && !addsUp() {
			s.fail(fieldNet, errors.New("it is not the gross amount less the fee; mend the file, or if it has "+
				"further deductions, name only the net column and not the fee"))
		}
	}
	r.Fee = r.Gross - net
	s.feeIsFromNet = true
}

// turn gives the record its right signs. A fee that is gross less net turns with them.
func (s *sheet) turn(r *Record) {
	s.signs.turnAmounts(r)
	if !s.feeIsFromNet {
		s.signs.turnFee(r)
	} else if s.signs.turns(r.Kind) {
		r.Fee = -r.Fee
	}
}
