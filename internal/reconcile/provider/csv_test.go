package provider

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/run"
)

// read returns a file's records, one to a line, or the error. The earlier files are those of the days before.
func read(t *testing.T, p Config, text string, earlier ...string) string {
	t.Helper()
	p.Type = CSV
	dir := t.TempDir()
	p.Path = "{date}-file.csv"
	file := File{Date: "2027-01-02", path: filepath.Join(dir, "2027-01-02-file.csv")}
	for i, text := range append([]string{text}, earlier...) {
		path := filepath.Join(dir, string(file.Date.Add(-i))+"-file.csv")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var lines string
	f, err := New(p, run.Spec{}, dir)
	if err == nil {
		err = f.(*Folder).read(&file, run.Run{}, func(r Record) error {
			at := r.At.UTC().Format(time.RFC3339)
			lines += fmt.Sprintln(r.Kind, r.Reference, r.Currency, r.Amount, r.Settled, r.Gross, r.Fee, at)
			return nil
		})
	}
	if err != nil {
		return err.Error()
	}
	if file.LeftOut > 0 {
		lines += fmt.Sprint(file.LeftOut, " left out")
	}
	return strings.ReplaceAll(lines, " 0001-01-01T00:00:00Z", "")
}

const adyen = `Psp Reference,Merchant Reference,Creation Date,TimeZone,Type,Modification Reference,` +
	`Gross Currency,Gross Debit (GC),Gross Credit (GC),Net Currency,Net Debit (NC),Net Credit (NC),` +
	`Commission (NC),Markup (NC)
P1,1001.0,2027-01-01 00:30:00,CET,Settled,M1,GBP,,100,EUR,,114.5,0.4,0.1
P1,1001.0,2027-01-01 16:30:00,PST,Refunded,M2,GBP,25.5,,EUR,29,,,
,,2027-01-01 12:00:00,CET,MerchantPayout,,,,,EUR,85.5,,,
`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const want = `charge 1001.0 GBP 1000000 EUR 1150000 5000 2026-12-31T23:30:00Z
refund 1001.0 GBP -255000 EUR -290000 0 2027-01-02T00:30:00Z
merchantpayout   0 EUR -855000 0 2027-01-01T11:00:00Z
`
	header, rows, _ := strings.Cut(adyen, "\n")
	for name, text := range map[string]string{
		"clean": adyen,
		"Windows": "\ufeff\"Psp Reference\"" +
			strings.ReplaceAll(strings.TrimPrefix(adyen, "Psp Reference"), "\n", "\r\n"),
		"title":      "Settlement \"details\n\n,,\n" + header + "\n\n,,,\n" + rows + "\n\n",
		"headers":    strings.ReplaceAll(strings.ToUpper(header), ",", ", ") + "\n" + rows,
		"semicolons": strings.ReplaceAll(adyen, ",", ";"),
		"tabs":       strings.ReplaceAll(adyen, ",", "\t"),
	} {
		if got := read(t, Config{Preset: "adyen"}, text); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestStripesReportAndDeclaredColumns(t *testing.T) {
	got := read(t, Config{Preset: "stripe", Reference: "metadata.order"},
		"gross,fee,currency,created_utc,balance_transaction_id,reporting_category,payment_metadata[order],"+
			"customer_facing_amount,customer_facing_currency\n"+
			"11.00,0.62,usd,2027-01-01 08:26:29,txn_1,charge,A7,1500,jpy\n")
	if want := "charge A7 JPY 15000000 USD 110000 6200 2027-01-01T08:26:29Z\n"; got != want {
		t.Errorf("got %s", got)
	}
	got = read(t, Config{
		Decimal: ",", DateLayout: "DD.MM.YYYY", Kinds: map[string]string{"Zahlung": "charge"},
		Columns: Columns{
			Reference: "Nr", Kind: "Art", Currency: "Währung", Amount: "Brutto", Net: "Netto", Date: "Tag",
			Time: "Zeit", Zone: "Zone",
		},
	}, "Tag;Zeit;Zone;Art;Nr;Währung;Brutto;Netto\n2.1.2027;11:05:56;GMT+02:00;Zahlung;7;EUR;1.049,37;1.047,59\n")
	if want := "charge 7 EUR 10493700 EUR 10493700 17800 2027-01-02T09:05:56Z\n"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestNothingIsGuessed(t *testing.T) {
	got := read(t, Config{Preset: "adyen"}, strings.ReplaceAll(adyen, "\n", "\r"))
	if !strings.Contains(got, "must end in LF or CRLF") {
		t.Errorf("bare CR: got %q", got)
	}
	for _, c := range [][3]string{
		{
			",100,", `,"1,000",`,
			`file.csv, line 2, column "Gross Credit (GC)": the amount's point or comma could be read two ways`,
		},
		{",100,", `,1,000.00,`, "line 2, column 15: the row has more cells"},
		{",100,", ",,", `column "Gross Credit (GC)": it is blank`},
		{
			"2027-01-01 16:30:00", "01/02/2027 16:30:00",
			`line 3, column "Creation Date": the date is not written as YYYY-MM-DD`,
		},
		{"Refunded", "Returned", `line 3, column "Type": the kind "Returned" is not known; map it`},
		{"GBP,,100,EUR", "EUR,,100,EUR", `line 2, column "Net Credit (NC)": it is not the gross amount less the fee`},
		{"PST", "IST", `line 3, column "TimeZone"`},
		{"GBP,25.5", "£,25.5", `line 3, column "Gross Currency"`},
		{"EUR,85.5,,,", "EUR,85", `line 4, column "Commission (NC)": the row ends before it`},
		{"Merchant Reference", "Order", `no header row has the columns ["Merchant Reference"]`},
		{"TimeZone", "type", `two columns are named "Type"`},
		{"1001.0", strings.Repeat("x", maxText+1), "over 500 bytes"},
		{"1001.0", `"` + strings.Repeat("x", maxRow+9000), "over 1 MB"},
	} {
		got := read(t, Config{Preset: "adyen"}, strings.Replace(adyen, c[0], c[1], 1))
		if !strings.Contains(got, c[2]) {
			t.Errorf("%.30s: got %.300s", c[1], got)
		}
	}
}
