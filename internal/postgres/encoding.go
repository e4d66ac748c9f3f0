package postgres

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// StoreText calls store, which writes text from outside the database, such as a mail server's reply. Store passes
// each such text through fit. If the database's encoding lacks one of the characters, store is called again with a
// fit that escapes everything outside ASCII.
func StoreText(store func(fit func(string) string) error) error {
	err := store(func(text string) string { return text })
	if !Is(err, "22P05", "22021") {
		return err
	}
	return store(func(text string) string {
		quoted := strconv.QuoteToASCII(text)
		return quoted[1 : len(quoted)-1]
	})
}

// PortableJSON encodes a value with only ASCII characters, so that a json column of any database can hold it.
func PortableJSON[Value any](value Value) (string, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	var portable strings.Builder
	for _, r := range string(encoded) {
		if r <= unicode.MaxASCII {
			portable.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&portable, `\u%04x`, unit)
		}
	}
	return portable.String(), nil
}
