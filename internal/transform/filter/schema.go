package filter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/record"
)

const schemaURL = "filter:///schema"

// noLoader prevents a $ref in a schema from reading a file or a URL.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref may only point within the schema")
}

func compileSchema(f Options, from source) (predicate, error) {
	text, err := jsontext.AppendCompact(nil, []byte(f.JSONSchema))
	if err != nil {
		return nil, err
	}
	document, err := decodeJSON(text)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, fmt.Errorf("is not a usable JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return from.passTombstones(func(r *record.Record) (bool, error) {
		text, err := from.appendJSON(nil, r)
		if err != nil {
			return false, err
		}
		value, err := decodeJSON(text)
		return err == nil && schema.Validate(value) == nil, err
	}), nil
}
