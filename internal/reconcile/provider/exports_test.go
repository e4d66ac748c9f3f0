package provider

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/nightjar-run/nightjar/internal/run"
)

func configOf(t *testing.T, settings ...string) (c Config) {
	t.Helper()
	for _, text := range settings {
		if err := toml.Unmarshal([]byte(text), &c); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

const (
	plain    = `columns = { reference = "ref", amount = "amount", currency = "cur" }` + "\n"
	withFees = `currency = "EUR"` + "\n" +
		`columns = { reference = "ref", kind = "kind", amount = "amount", fee = "fee" }`
	withNet = `currency = "EUR"` + "\n" +
		`columns = { reference = "ref", kind = "kind", amount = "amount", fee = "fee", net = "net" }`
)

func TestExportsOfEveryShape(t *testing.T) {
	const twoCharges = "charge a EUR 100000 EUR 100000 0\ncharge b EUR 100000 EUR 100000 0\n"
	const twoRows = "name,ref,amount,cur\nx,a,10,EUR\ny,b,10,EUR\n"
	for name, c := range map[string]struct{ settings, text, want string }{
		"symbols and no currency column": {
			withFees, "ref,kind,amount,fee\na,charge,€12.50,-€0.43\n", "charge a EUR 125000 EUR 125000 4300\n",
		},
		"minor units, a sign column and tagged trailers": {
			plain + "amounts = 'minor'\n",
			"CH,ref,drcr,amount,cur\nSB,a,CR,1000,EUR\nSB,a,DR,250,EUR\nSF,EUR,1000,250,0,7\nSC,2\n",
			"charge a EUR 100000 EUR 100000 0\nrefund a EUR -25000 EUR -25000 0\n2 left out",
		},
		"a sign column for the fee": {
			`columns = { reference = "ref", amount = "amount", currency = "cur", fee = "fee", fee_sign = "way" }`,
			"ref,amount,cur,way,fee\na,10,EUR,DR,1\na,-10,EUR,CR,1\n",
			"charge a EUR 100000 EUR 100000 10000\nrefund a EUR -100000 EUR -100000 -10000\n",
		},
		"a fee that is given back among signed amounts": {
			withFees, "ref,kind,amount,fee\na,refund,-1,\n,fee,2,\n",
			"refund a EUR -10000 EUR -10000 0\nfee  EUR 20000 EUR 20000 0\n",
		},
		"a fee among unsigned amounts": {
			withFees, "ref,kind,amount,fee\na,refund,1,\n,fee,2,\n",
			"refund a EUR -10000 EUR -10000 0\nfee  EUR -20000 EUR -20000 0\n",
		},
		"only some rows": {
			plain + `only = { Name = ["X", "y"] }`, twoRows + "z,c,no amount,EUR\n", twoCharges + "1 left out",
		},
		"a settled amount": {
			`columns = { reference = "ref", amount = "a", currency = "c", settled_amount = "sa", ` +
				`settled_currency = "sc", fee = "fee" }`,
			"ref,a,c,sa,sc,fee\na,200,USD,180,EUR,5\na,-20,USD,18,EUR,\n",
			"charge a USD 2000000 EUR 1800000 50000\nrefund a USD -200000 EUR -180000 0\n",
		},
		"a labelled total":       {plain, twoRows + "Total,,20,EUR\n", twoCharges + "1 left out"},
		"a total as a reference": {plain, twoRows + ",Grand total:,20,EUR\n", twoCharges + "1 left out"},
		"a bare total":           {plain, twoRows + ",,20,EUR\n", twoCharges + "1 left out"},
		"a total in any words":   {plain, twoRows + ",合計,20,\n", twoCharges + "1 left out"},
		"remarks":                {plain, twoRows + "\nRows:,2\nMade on 2027-01-02\n<END>", twoCharges + "3 left out"},
		"a remark in the middle": {
			plain, twoRows + "<END>\nz,c,1,EUR\n", `line 4, column "ref": the row ends before it`,
		},
		"a row that is cut off": {plain, twoRows + "z1,c", `line 4, column "cur": the row ends before it`},
		"a damaged last row":    {plain, twoRows + "z,c,ten,EUR\n", `line 4, column "amount": not an amount`},
		"a named encoding": {
			plain + `encoding = "windows-1252"`, "ref,amount,cur\n\xdc-3,7\x80,EUR\n",
			"charge Ü-3 EUR 70000 EUR 70000 0\n",
		},
		"an unnamed encoding in a cell": {
			plain, "ref,amount,cur\n\xdc-3,7,EUR\n", `column "ref": the text is not UTF-8`,
		},
		"an unnamed encoding in a header": {
			strings.Replace(plain, "cur\"", "Währung\"", 1), "ref,amount,W\xe4hrung\n", "provider.encoding",
		},
		"an unnamed encoding in a filter": {
			plain + `only = { name = ["Terminé"] }`, "name,ref,amount,cur\nTermin\xe9,a,1,EUR\n", "provider.encoding",
		},
		"an unnamed encoding elsewhere": {plain, strings.Replace(twoRows, "x", "J\xf6rg", 1), twoCharges},
		"a net that does not add up": {
			withNet, "ref,kind,amount,fee,net\na,charge,100,3,96\n", `line 2, column "net": it is not the gross`,
		},
	} {
		config := configOf(t, c.settings)
		if strings.Contains(c.text, "drcr") {
			config.Columns.Sign = "drcr"
		}
		got := read(t, config, c.text)
		isError := !strings.Contains(c.want, "\n")
		if got != c.want && (!isError || !strings.Contains(got, c.want)) {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestTotalsAreRightHoweverAFileSignsThem(t *testing.T) {
	const want = "charge a EUR 1000000 EUR 1000000 30000\nrefund a EUR -200000 EUR -200000 -10000\n" +
		"refund b EUR 50000 EUR 50000 0\ndispute c EUR -400000 EUR -400000 150000\n"
	for settings, files := range map[string][]string{
		withFees: {
			"100,3 -20,-1 5,0 -40,15", "100,-3 -20,1 5,0 -40,-15", "100,3 20,-1 -5,0 40,15",
			"100,3- (20),1 5, (40),15-",
		},
		withNet: {
			"100,3,97 -20,-1,-19 5,0,5 -40,15,-55", "100,-3,97 -20,1,-19 5,0,5 -40,-15,-55",
			"100,3,97 20,1,19 -5,0,-5 40,15,55", "100,3,97 20,1,-19 5,0,5 40,15,-55",
		},
	} {
		for _, amounts := range files {
			text := "ref,kind,amount,fee,net\n"
			for i, cells := range strings.Fields(amounts) {
				text += []string{"a,charge,", "a,refund,", "b,refund,", "c,dispute,"}[i] + cells + "\n"
			}
			if got := read(t, configOf(t, settings), text); got != want {
				t.Errorf("%s:\n%s", amounts, got)
			}
		}
	}
	const header = "ref,kind,amount,fee\n"
	got := read(t, configOf(t, withFees), header+"c,dispute,-40,-15\n", header+"a,charge,100,-3\n")
	if got != "dispute c EUR -400000 EUR -400000 150000\n" {
		t.Errorf("a file with no charge: %s", got)
	}
}

func TestDatesThatFitOnlyWhenSwappedAreRefused(t *testing.T) {
	const text = "ref,amount,cur,day\na,1,EUR,01/01/2027\nb,1,EUR,02/01/2027\n"
	for layout, refused := range map[string]bool{"MM/DD/YYYY": true, "DD/MM/YYYY": false} {
		config := configOf(t, plain)
		config.Columns.Date = "day"
		config.DateLayout = layout
		if got := read(t, config, text); strings.Contains(got, "only with day and month swapped") != refused {
			t.Errorf("%s: %s", layout, got)
		}
	}
}

func TestAdyensInstalmentsAreCompared(t *testing.T) {
	text := strings.NewReplacer("Settled", "SettledInstallment", "Refunded", "RefundedInstallment").Replace(adyen)
	if got := read(t, Config{Preset: "adyen"}, text); got != read(t, Config{Preset: "adyen"}, adyen) {
		t.Error(got)
	}
}

func TestASettingThatDoesNothingIsAnError(t *testing.T) {
	const file = "type = 'csv'\npath = '{date}.csv'\n"
	for settings, want := range map[string]string{
		"type = 'stripe'\nkey_env = 'K'\ndays = 'mon-fri'": `provider.days: does nothing for a provider of ` +
			`type "stripe"`,
		"type = 'external'\nreference = 'source'":                "provider.reference: does nothing",
		file + plain + "rate = '5/s'":                            "provider.rate: does nothing",
		file + "preset = 'adyen'\nreference = 'source'":          "provider.reference: does nothing",
		file + plain + "currency = 'EUR'":                        "provider.currency: does nothing",
		file + plain + "kinds = { sale = 'charge' }":             "provider.kinds: does nothing",
		file + "preset = 'stripe'\nkinds = { back = 'refunds' }": `"refunds", which is no kind`,
		file + plain + "encoding = 'klingon'":                    "is no known encoding",
		"type = 'csv'\npath = 'in/*.csv'\n" + plain:              "need a date column",
	} {
		if _, err := New(configOf(t, settings), run.Spec{}, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v", settings, err)
		}
	}
}

func TestStripesRecords(t *testing.T) {
	const charge = `"reporting_category": "charge", "currency": "usd", "exchange_rate": 1.1, ` +
		`"source": {"id": "ch", "currency": "eur", "amount": 1000, "amount_captured": 700, "metadata": {"order": "A"}}`
	const refund = `"reporting_category": "refund", "currency": "usd", "amount": -110, ` +
		`"source": {"id": "re", "currency": "eur", "amount": 100, "charge": `
	for fields, want := range map[string]string{
		charge + `, "amount": 770`:                 "A 7.00",
		charge + `, "amount": 1100`:                "A 10.00", // A partial_capture_reversal follows this one.
		refund + `{"metadata": {"order": "A"}}}`:   "A -1.00",
		refund + `{"metadata": {"another": "B"}}}`: "re -1.00",
	} {
		var transaction balanceTransaction
		if err := json.Unmarshal([]byte(`{"id": "txn", `+fields+"}"), &transaction); err != nil {
			t.Fatal(err)
		}
		r, err := transaction.record("metadata.order")
		if got := r.Reference + " " + r.Amount.In(r.Currency); err != nil || got != want || r.Currency != "EUR" {
			t.Errorf("%s\ngives %s %s, %v", fields, got, r.Currency, err)
		}
	}
}
