package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
)

const settingsRules = `- If a setting takes one of a list of words, letter case and surrounding spaces are ignored.
- An empty value counts as unset. There are two exceptions: an empty ERROR_TYPES_FOR_* is an empty list, and an empty SSL_ENDPOINT_IDENTIFICATION_ALGORITHM turns its check off.
- A secret can be read from a file: add _FILE to the setting's name, and give the file's path. The file is read again when it changes.
- In the settings that Java Firehose also has, ${NAME} is replaced with the value of the variable NAME, and %% is replaced with %. In SINK_HTTPV2_* settings, %% is left as it is.
- If a variable starts with one of Firehose's prefixes, such as SINK_ or SOURCE_, but is not a setting, the worker logs a warning. If the unknown name is about security, the DLQ's type, or which records and fields are sent, the worker refuses to start. The settings of Java Firehose's other sinks, such as SINK_JDBC_URL, are ignored without a warning.
- If a setting cannot take effect with the others, the worker names it in a warning, or refuses to start.
`

func declareSettings(flags *flag.FlagSet) func() error {
	markdown := flags.Bool("markdown", false, "Print the page docs/reference/settings.md.")
	return func() error {
		if *markdown {
			fmt.Print(settingsPage())
		} else {
			fmt.Print(settingsText())
		}
		return nil
	}
}

// meaningOf returns a setting's description, followed by its allowed values and a
// note if it is a secret. It puts quote around each value.
func meaningOf(entry config.Entry, quote string) string {
	meaning := entry.Meaning
	if len(entry.Words) > 0 {
		meaning += " One of " + quote + strings.Join(entry.Words, quote+", "+quote) + quote + "."
	}
	if entry.Secret {
		meaning += " This is a secret."
	}
	return meaning
}

// noteOf returns a section's note, or else its prefixes, if it has any. It puts quote around each.
func noteOf(section config.Section, quote string) string {
	if len(section.Prefixes) == 0 {
		return section.Note
	}
	return "Put one of these prefixes before each name: " + quote + strings.Join(section.Prefixes, quote+", "+quote) + quote + "."
}

func settingsText() string {
	var text strings.Builder
	text.WriteString(settingsRules)
	for _, section := range append(config.Reference(), propertySections()...) {
		fmt.Fprintf(&text, "\n# %s\n", strings.TrimSuffix(section.Title+". "+noteOf(section, ""), " "))
		for _, entry := range section.Entries {
			fmt.Fprintf(&text, "\n%s=%s\n    %s\n", entry.Name, entry.Default, meaningOf(entry, ""))
		}
	}
	return text.String()
}

func settingsPage() string {
	plain := strings.NewReplacer("*", `\*`, "|", `\|`, "<", "&lt;", "$", `\$`)
	var page strings.Builder
	page.WriteString("# Settings\n\n<!-- Made by: go run ./cmd/firehose settings --markdown > docs/reference/settings.md -->\n\n" +
		"Settings are environment variables. `firehose settings` lists each one under its whole name, except for the Kafka clients' properties. A J after a name means that Java Firehose also has the setting.\n\n" + plain.Replace(settingsRules))
	for _, section := range append(config.ShortReference(), propertySections()...) {
		fmt.Fprintf(&page, "\n## %s\n\n", section.Title)
		if note := noteOf(section, "`"); note != "" {
			page.WriteString(note + "\n\n")
		}
		page.WriteString("| Setting | Default | Meaning |\n|---|---|---|\n")
		for _, entry := range section.Entries {
			name, fallback := "`"+entry.Name+"`", ""
			if entry.Java {
				name += " J"
			}
			if entry.Default != "" {
				fallback = "`" + entry.Default + "`"
			}
			entry.Meaning = plain.Replace(entry.Meaning)
			fmt.Fprintf(&page, "| %s | %s | %s |\n", name, fallback, meaningOf(entry, "`"))
		}
	}
	return page.String()
}

// propertySections describes the properties of the Kafka clients.
func propertySections() []config.Section {
	consumer, producer := kafkaclient.ConsumerProperties(), kafkaclient.ProducerProperties()
	without := func(own, other []kafkaclient.Property) []kafkaclient.Property {
		return slices.DeleteFunc(slices.Clone(own), func(p kafkaclient.Property) bool { return slices.Contains(other, p) })
	}
	producers := []string{config.DLQPrefix, config.ResponsePrefix, config.ProducerPrefix, config.StatePrefix}
	return []config.Section{
		propertySection("Kafka consumer", without(consumer, producer), config.ConsumerPrefix),
		propertySection("Kafka producers", without(producer, consumer), producers...),
		propertySection("Every Kafka client", without(consumer, without(consumer, producer)), append([]string{config.ConsumerPrefix}, producers...)...),
	}
}

func propertySection(title string, properties []kafkaclient.Property, prefixes ...string) config.Section {
	section := config.Section{Title: title, Prefixes: prefixes}
	for _, p := range properties {
		section.Entries = append(section.Entries, config.Entry{Name: p.Name, Default: p.Default, Meaning: strings.TrimSuffix(p.Meaning, ".") + ".", Secret: p.Secret})
	}
	return section
}
