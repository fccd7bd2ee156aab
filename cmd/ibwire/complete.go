package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/ibumad"
)

// Completion never sends anything to a fabric.

const noFiles = cobra.ShellCompDirectiveNoFileComp

func (a *app) completeGlobalFlags(root *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{
		"ca":      a.completeDevice,
		"rmpp":    cobra.FixedCompletions([]string{"kernel", "user"}, noFiles),
		"faults":  cobra.FixedCompletions([]string{"loss=", "dup=", "reorder=", "delay=", "seed="}, noFiles|cobra.ShellCompDirectiveNoSpace),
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

// starting keeps the words that start with what was typed, in any case.
func starting(typed string, words []string) []string {
	return slices.DeleteFunc(words, func(w string) bool { return !strings.HasPrefix(strings.ToLower(w), strings.ToLower(typed)) })
}

func schemaNames(schemas []*mad.Schema) (names []string) {
	for _, s := range schemas {
		names = append(names, s.Name)
	}
	return names
}

func (a *app) completeDevice(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	devices, _ := ibumad.Devices(cmd.Context(), &ibumad.Config{SysDir: a.sysDir, DevDir: a.devDir})
	var names []string
	for _, d := range devices {
		names = append(names, mad.Printable(d.Name))
	}
	return starting(typed, names), noFiles
}

func completeFabric(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	if !strings.HasPrefix(typed, "fatt") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return starting(typed, []string{"fattree:"}), noFiles | cobra.ShellCompDirectiveNoSpace
}

func completeAttribute(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, noFiles
	}
	return starting(typed, schemaNames(smpSchemas())), noFiles
}

// completeQuery completes a record, then its fields, then their named values.
func completeQuery(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return starting(typed, schemaNames(sa.TableSchemas())), noFiles
	}
	schema, err := sa.ParseRecordType(args[0])
	if err != nil {
		return nil, noFiles
	}
	var words []string
	name, _, hasValue := strings.Cut(typed, "=")
	if !hasValue {
		for _, f := range flatten(schema.Fields) {
			if f.Mask != 0 && !strings.HasSuffix(f.Name, "Selector") && !f.Secret {
				words = append(words, f.Name+"=")
			}
		}
		return starting(typed, words), noFiles | cobra.ShellCompDirectiveNoSpace
	}
	if f, err := schema.Field(name); err == nil {
		for _, value := range slices.Sorted(maps.Keys(f.Names)) {
			words = append(words, name+"="+f.Names[value])
		}
	}
	return starting(typed, words), noFiles
}
