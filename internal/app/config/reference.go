package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Section is a group of settings in the reference.
type Section struct {
	Title, Note string
	// Prefixes are the starts of the names of a family of settings, whose entries have only the rest of the name.
	Prefixes []string
	Entries  []Entry
}

// Entry describes one setting.
type Entry struct {
	Name, Default, Meaning string
	// Words are the allowed values, if the setting has a fixed list of them.
	Words []string
	// Secret reports whether the setting is a secret, which can be given as a file. Java reports
	// whether Java Firehose has the setting too.
	Secret, Java bool
}

// mostUsed are the settings of the everyday job: a protobuf topic into an API with OAuth2, and a DLQ.
var mostUsed = []string{
	"SOURCE_KAFKA_BROKERS", "SOURCE_KAFKA_TOPIC", "SOURCE_KAFKA_CONSUMER_GROUP_ID", "INPUT_SCHEMA_PROTO_CLASS", "INPUT_SCHEMA_PROTO_PATH",
	"SINK_TYPE", "SINK_HTTP_SERVICE_URL", "SINK_HTTP_REQUEST_METHOD", "SINK_HTTP_DATA_FORMAT", "SINK_HTTP_JSON_BODY_TEMPLATE", "SINK_HTTP_HEADERS",
	"SINK_HTTP_MAX_CONNECTIONS", "SINK_HTTP_OAUTH2_ENABLE", "SINK_HTTP_OAUTH2_ACCESS_TOKEN_URL", "SINK_HTTP_OAUTH2_CLIENT_NAME", "SINK_HTTP_OAUTH2_CLIENT_SECRET",
	"SINK_HTTP_RETRY_STATUS_CODE_RANGES", "RETRY_MAX_ATTEMPTS", "DLQ_SINK_ENABLE", "DLQ_WRITER_TYPE", "DLQ_KAFKA_BROKERS", "DLQ_KAFKA_TOPIC",
}

// familyTitles names the groups of settings that several clients have, each with its own prefix.
var familyTitles = map[reflect.Type]string{
	reflect.TypeFor[Client](): "HTTP version and credentials of a client",
	reflect.TypeFor[OAuth2](): "OAuth2",
	reflect.TypeFor[TLS]():    "TLS of a client",
}

var sectionNotes = map[string]string{
	"HTTP sink": "With SINK_TYPE=httpv2, these names start with " + v2Prefix + " instead of " + v1Prefix +
		". For a setting that Java Firehose does not have, either prefix works.",
}

// Reference describes every setting under its whole name, in the order of the declarations.
func Reference() (sections []Section) {
	for _, f := range newSettings("").fields {
		section := sectionNamed(&sections, f.section)
		section.Entries = append(section.Entries, f.entry())
	}
	return sections
}

// ShortReference is like Reference, but starts with the settings that most workers need, and ends with each family once.
func ShortReference() []Section {
	s, sections := newSettings(""), []Section{{Title: "What most workers need"}}
	for _, name := range mostUsed {
		sections[0].Entries = append(sections[0].Entries, s.declared[name].entry())
	}
	var families []Section
	for _, f := range s.fields {
		entry, prefix := f.entry(), f.prefixes[len(f.prefixes)-1]
		if title := familyTitles[f.group]; title != "" {
			family := sectionNamed(&families, title)
			family.Prefixes = slices.Compact(append(family.Prefixes, prefix))
			if prefix == family.Prefixes[0] {
				entry.Name, entry.Java = strings.TrimPrefix(entry.Name, prefix), false
				family.Entries = append(family.Entries, entry)
			}
		} else if !slices.Contains(mostUsed, f.name) {
			section := sectionNamed(&sections, f.section)
			section.Entries = append(section.Entries, entry)
		}
	}
	return append(sections, families...)
}

// sectionNamed adds the section if it is missing.
func sectionNamed(sections *[]Section, title string) *Section {
	i := slices.IndexFunc(*sections, func(s Section) bool { return s.Title == title })
	if i < 0 {
		i, *sections = len(*sections), append(*sections, Section{Title: title, Note: sectionNotes[title]})
	}
	return &(*sections)[i]
}

func (f *field) entry() Entry {
	entry := Entry{Name: f.name, Default: f.Tag.Get("default"), Meaning: f.Tag.Get("desc"), Secret: f.isSecret(), Words: listOf(f.Tag.Get("words"))}
	entry.Java = f.isJava() || f.name == "SINK_HTTP_MAX_CONNECTIONS"
	if f.takesFile() && !f.isSecret() {
		entry.Meaning += " " + f.name + "_FILE gives it as a file, which is read again when it changes."
	}
	if high := f.Tag.Get("max"); high != "" && f.Type.Kind() == reflect.Int {
		entry.Meaning += " The value must be from " + cmp.Or(f.Tag.Get("min"), "0") + " to " + high + "."
	}
	return entry
}
