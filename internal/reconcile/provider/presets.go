package provider

import "strings"

// preset returns the format of a provider's own export, or an empty format if no preset is named.
func preset(c Config) (f *format, ok bool) {
	f = &format{required: map[field]string{}, kinds: map[Kind]Kind{}}
	f.know("fee payout other")
	switch c.Preset {
	case "":
	case "stripe":
		f.describeStripe(c.Reference)
	case "adyen":
		f.describeAdyen()
	default:
		return nil, false
	}
	return f, true
}

// know adds kinds that are only totalled, each under its own name.
func (f *format) know(kinds string) {
	for kind := range strings.FieldsSeq(kinds) {
		f.kinds[ParseKind(kind)] = ParseKind(kind)
	}
}

// translate adds the provider's words for a compared kind.
func (f *format) translate(kind Kind, words string) {
	for word := range strings.FieldsSeq(words) {
		f.kinds[ParseKind(word)] = kind
	}
}

func (f *format) describeStripe(choice string) {
	reference := "source_id"
	if key, ok := strings.CutPrefix(choice, "metadata."); ok {
		reference = "payment_metadata[" + key + "]"
	} else if choice == "payment_intent" {
		reference = "payment_intent_id"
	}
	f.required = map[field]string{
		fieldID: "balance_transaction_id", fieldReference: reference, fieldKind: "reporting_category",
		fieldCurrency: "currency", fieldAmount: "gross",
	}
	f.optional = map[field]string{
		fieldFee: "fee", fieldNet: "net", fieldDate: "created", fieldDateUTC: "created_utc",
		fieldChargedAmount: "customer_facing_amount", fieldChargedCurrency: "customer_facing_currency",
	}
	f.know(`advance advance_funding anticipation_repayment climate_order_purchase climate_order_refund
		connect_collection_transfer connect_reserved_funds contribution currency_conversion
		financing_paydown financing_paydown_reversal financing_payout financing_payout_reversal
		issuing_authorization_hold issuing_authorization_release issuing_disbursement issuing_dispute
		issuing_dispute_fraud_liability_debit issuing_dispute_provisional_credit
		issuing_dispute_provisional_credit_reversal issuing_transaction network_cost other_adjustment
		payment_network_reserve_hold payment_network_reserve_release payout_minimum_balance_hold
		payout_minimum_balance_release payout_reversal platform_earning platform_earning_refund risk_reserved_funds
		stripe_balance_payment_debit stripe_balance_payment_debit_reversal tax topup topup_reversal transfer
		transfer_reversal unreconciled_customer_funds`)
}

func (f *format) describeAdyen() {
	f.required = map[field]string{
		fieldID: "Psp Reference", fieldReference: "Merchant Reference", fieldKind: "Type", fieldDate: "Creation Date",
		fieldCurrency: "Gross Currency", fieldAmount: "Gross Credit (GC)", fieldDebit: "Gross Debit (GC)",
	}
	f.optional = map[field]string{
		fieldSecondID: "Modification Reference", fieldZone: "TimeZone",
		fieldNetCurrency: "Net Currency", fieldNet: "Net Credit (NC)", fieldNetDebit: "Net Debit (NC)",
		fieldFee: "Commission (NC)", fieldMarkup: "Markup (NC)", fieldSchemeFee: "Scheme Fees (NC)",
		fieldInterchange: "Interchange (NC)",
	}
	f.translate(Charge, "Settled SettledInstallment SettledExternallyWithInfo SettledInstallmentExternallyWithInfo")
	f.translate(Refund, "Refunded RefundedInstallment RefundedExternallyWithInfo RefundedInstallmentExternallyWithInfo")
	f.translate("charge_failure", "SettledReversed CaptureFailed")
	f.translate("refund_failure", "RefundedReversed RefundFailed RefundNotCleared")
	f.translate("dispute", "Chargeback SecondChargeback ChargebackExternallyWithInfo")
	f.translate("dispute_reversal", "ChargebackReversed ChargebackReversedExternallyWithInfo")
	f.know(`AcquirerPayout AdjustmentExternallyWithInfo AdvancementCommissionExternallyWithInfo Balancetransfer
		BankInstructionReturned DepositCorrection EpaPaid InvoiceDeduction ManualCorrected MatchedStatement
		MerchantPayin MerchantPayinReversed MerchantPayout MiscCosts PaidOut PaidOutReversed PaymentCost
		ReserveAdjustment SettleCost SuspendInstallment XASTransfer`)
}
