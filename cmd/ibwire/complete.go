package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/ibumad"
)

// Completion never sends anything to a fabric.

// offer completes with those of the words that start with what was typed, in any case.
func offer(words func(args []string, typed string) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) (fitting []string, _ cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp
		for _, word := range words(args, typed) {
			if strings.HasPrefix(strings.ToLower(word), strings.ToLower(typed)) {
				fitting = append(fitting, word)
			}
			if strings.HasSuffix(word, "=") || strings.HasSuffix(word, ":") { // a value follows
				directive |= cobra.ShellCompDirectiveNoSpace
			}
		}
		return fitting, directive
	}
}

// offerAt completes only the argument that has n others before it.
func offerAt(n int, words ...string) cobra.CompletionFunc {
	return offer(func(args []string, _ string) []string {
		if len(args) != n {
			return nil
		}
		return words
	})
}

func (a *app) completeGlobalFlags(root *cobra.Command) {
	const noFiles = cobra.ShellCompDirectiveNoFileComp
	faults := []string{"loss=", "dup=", "reorder=", "delay=", "seed="}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"ca":      offer(a.deviceNames),
		"rmpp":    cobra.FixedCompletions([]string{"kernel", "user"}, noFiles),
		"faults":  cobra.FixedCompletions(faults, noFiles|cobra.ShellCompDirectiveNoSpace),
		"sim":     completeFabric,
		"port":    cobra.NoFileCompletions,
		"from":    cobra.NoFileCompletions,
		"pkey":    cobra.NoFileCompletions,
		"timeout": cobra.NoFileCompletions,
		"retries": cobra.NoFileCompletions,
		"window":  cobra.NoFileCompletions,
	} {
		if err := root.RegisterFlagCompletionFunc(flag, complete); err != nil {
			panic(err) // the flag is misspelt here
		}
	}
}

func schemaNames(schemas []*mad.Schema) (names []string) {
	for _, s := range schemas {
		names = append(names, s.Name)
	}
	return names
}

func (a *app) deviceNames([]string, string) (names []string) {
	devices, _ := ibumad.Devices(context.Background(), &ibumad.Config{SysDir: a.sysDir, DevDir: a.devDir})
	for _, d := range devices {
		names = append(names, mad.Printable(d.Name))
	}
	return names
}

func completeFabric(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if !strings.HasPrefix(typed, "fatt") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return offerAt(len(args), "fattree:")(cmd, args, typed)
}

// queryWords gives the records, then a record's fields, then a field's named values.
func queryWords(args []string, typed string) (words []string) {
	if len(args) == 0 {
		return schemaNames(sa.TableSchemas())
	}
	schema, err := sa.ParseRecordType(args[0])
	if err != nil {
		return nil
	}
	if name, _, hasValue := strings.Cut(typed, "="); hasValue {
		f, _ := schema.Field(name) // an unknown one has no Names
		for _, value := range slices.Sorted(maps.Keys(f.Names)) {
			words = append(words, name+"="+f.Names[value])
		}
		return words
	}
	for _, f := range flatten(schema.Fields) {
		if f.Mask != 0 && !strings.HasSuffix(f.Name, "Selector") && !f.Secret {
			words = append(words, f.Name+"=")
		}
	}
	return words
}
