package parser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	protoparser "github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/firehose/firehose/internal/client/httpclient"
)

const maxReferences = 500

// registered is the schema that an id names.
type registered struct {
	schema *Schema
	file   protoreflect.FileDescriptor
	// spellsOutMaps says that the text has its maps as messages with the
	// map_entry option, as Java's serializer can register them.
	spellsOutMaps bool
}

func (s *registered) message(indexes []int64) (*Message, error) {
	desc, err := s.messageAt(indexes)
	if err != nil {
		return nil, err
	}
	return s.schema.compiled(desc, stripPrefix), nil
}

// storedSchema is the registry's answer for an id, or for a subject's version.
type storedSchema struct {
	Type       string `json:"schemaType"`
	Text       string `json:"schema"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
}

func (c *Confluent) fetch(ctx context.Context, id uint32) (*registered, error) {
	root, err := c.getSchema(ctx, fmt.Sprintf("/schemas/ids/%d", id), "")
	if err != nil {
		return nil, err
	}
	if root.Type != "PROTOBUF" {
		return nil, fmt.Errorf("its type is %.20s, and only PROTOBUF is supported", cmp.Or(root.Type, "AVRO"))
	}
	name := fmt.Sprintf("schema-%d.proto", id)
	texts, err := c.withReferences(ctx, name, root)
	if err != nil {
		return nil, err
	}
	return compileRegistered(ctx, name, texts)
}

// withReferences returns the text of a schema and of all that it refers to, by
// file name. Of two versions of a file, the one nearer the root is used.
func (c *Confluent) withReferences(ctx context.Context, name string, root *storedSchema) (map[string]string, error) {
	texts, size := map[string]string{name: root.Text}, len(root.Text)
	for queue := root.References; len(queue) > 0; queue = queue[1:] {
		reference := queue[0]
		if _, seen := texts[reference.Name]; seen || wellKnown(reference.Name) != nil {
			continue
		}
		if len(texts) > maxReferences {
			return nil, fmt.Errorf("it refers to more than the limit of %d files", maxReferences)
		}
		// Old records can outlive the soft deletion of their schemas.
		stored, err := c.getSchema(ctx, fmt.Sprintf("/subjects/%s/versions/%d", url.PathEscape(reference.Subject), reference.Version), "deleted=true")
		if err != nil {
			return nil, err
		}
		if size += len(stored.Text); size > maxSchemaBytes {
			return nil, errTooLarge
		}
		texts[reference.Name] = stored.Text
		queue = append(queue, stored.References...)
	}
	return texts, nil
}

// getSchema blames the record only if the registry itself says that it has no
// such schema. A wrong URL or password must not send a topic to the DLQ.
func (c *Confluent) getSchema(ctx context.Context, path, query string) (*storedSchema, error) {
	var stored storedSchema
	err := c.getJSON(ctx, path, query, &stored)
	switch {
	case err == nil && stored.Text == "":
		return nil, outage{c.notARegistry(path)}
	case err == nil:
		return &stored, nil
	case errors.Is(err, errTooLarge) || saysNotFound(err):
		return nil, err
	}
	return nil, outage{err}
}

// saysNotFound looks for a code such as 40403. A wrong path has plain 404.
func saysNotFound(err error) bool {
	var body struct {
		Code int `json:"error_code"`
	}
	answer, ok := errors.AsType[*refusal](err)
	return ok && answer.status == http.StatusNotFound && json.Unmarshal(answer.body, &body) == nil && body.Code/100 == http.StatusNotFound
}

func (c *Confluent) getJSON(ctx context.Context, path, query string, into any) error {
	data, err := c.registry.get(ctx, path, query)
	if err == nil && json.Unmarshal(data, into) != nil {
		return c.notARegistry(path)
	}
	return err
}

func (c *Confluent) notARegistry(path string) error {
	return fmt.Errorf("%s does not answer %s as a schema registry does", httpclient.Redact(c.registry.url), path)
}

func compileRegistered(ctx context.Context, root string, texts map[string]string) (*registered, error) {
	var err error
	sources := map[string]protoparser.Result{}
	for name, text := range texts {
		// The parser's own checks would refuse the map_entry option.
		if sources[name], err = parseSource(name, []byte(text), false); err != nil {
			return nil, err
		}
	}
	s, set := &registered{spellsOutMaps: slices.ContainsFunc(sources[root].FileDescriptorProto().MessageType, spellsOutMap)}, fileSet{}
	if err := set.compile(ctx, sources, root); errors.Is(err, errImportNotFound) {
		return nil, fmt.Errorf("%w among the schema's references", err)
	} else if err != nil {
		return nil, err
	}
	if s.schema, err = set.link(); err != nil {
		return nil, err
	}
	s.file, err = s.schema.files.FindFileByPath(root)
	return s, err
}

func spellsOutMap(message *descriptorpb.DescriptorProto) bool {
	isMapEntry := func(option *descriptorpb.UninterpretedOption) bool {
		return option.Name[0].GetNamePart() == "map_entry"
	}
	return slices.ContainsFunc(message.GetOptions().GetUninterpretedOption(), isMapEntry) || slices.ContainsFunc(message.NestedType, spellsOutMap)
}
