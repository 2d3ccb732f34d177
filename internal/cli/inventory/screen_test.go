package inventory

import (
	"encoding/csv"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/holders"
)

func TestAStrangersTextStaysText(t *testing.T) {
	const hostile = "\x1b[2J\r\n\t\u202e"
	for _, text := range []string{"=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", " =1", `CN=a;=1`, `a;"=1`, hostile} {
		for _, result := range []Result{
			&List{CAs: []CA{{Subject: text, From: []string{text}}}},
			&Search{Holders: []Holder{{
				Holder: holders.Holder{Kind: text, Namespace: text, Name: text, Container: text, Image: text},
				Stores: []string{text},
			}}},
		} {
			var sheet strings.Builder
			if err := Write(cli.Console{Out: &sheet, Err: io.Discard}, CSV, result); err != nil {
				t.Fatal(err)
			}
			records, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
			if err != nil || len(records) != 2 {
				t.Fatalf("%q gives %d records: %v", text, len(records), err)
			}
			for _, cell := range strings.Split(strings.Join(records[1], ";"), ";") {
				if start := strings.TrimLeft(cell, ` "`); start != "" && strings.ContainsAny(start[:1], "=+-@") {
					t.Errorf("%q gives the cell %q", text, cell)
				}
			}
			if shown := sheet.String() + result.Screen(); strings.ContainsAny(shown, "\x1b\r\t\u202e") {
				t.Errorf("%q reaches the terminal: %q", text, shown)
			}
		}
	}
}

func TestExpiredAndSoonExpiringCAsStandOut(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for days, want := range map[int]string{-1: "2029-12-31 EXPIRED ", 29: "2030-01-30 SOON ", 31: "2030-02-01  "} {
		row := new(tally).row(&holders.CA{Certificate: &certs.Certificate{NotAfter: now.AddDate(0, 0, days)}}, now)
		if screen := (&List{CAs: []CA{row}}).Screen(); !strings.Contains(screen, want) {
			t.Errorf("%q is missing from %s", want, screen)
		}
	}
}
