package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

// format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }

func (f *format) Type() string { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("use text or json")
	}
	*f = format(value)
	return nil
}

func outputFlag(cmd *cobra.Command) *format {
	f := formatText
	cmd.Flags().VarP(&f, "output", "o", "the `FORMAT`: text or json")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{string(formatText), string(formatJSON)}, cobra.ShellCompDirectiveNoFileComp))
	return &f
}

// report prints a command's answer: value for programs, or what forPeople makes of it.
func report[T any](a *app, f format, value T, forPeople func(*printer, T)) error {
	if f == formatJSON {
		return writeJSON(a.stdout, value, "  ")
	}
	out := a.printer()
	forPeople(out, value)
	return out.err
}

func writeJSON[T any](w io.Writer, value T, indent string) error {
	var raw, safe bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON lets DEL and the C1 controls through, and terminals obey those too.
	for _, r := range raw.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}

// listed makes an empty list [] in JSON, not null.
func listed[S ~[]E, E any](list S) S {
	if list == nil {
		return S{}
	}
	return list
}
