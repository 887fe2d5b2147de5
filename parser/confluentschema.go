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

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/firehose/firehose/internal/client/httpclient"
)

const maxReferences = 500

// registeredSchema is the compiled schema of one id in the registry.
type registeredSchema struct {
	schema *Schema
	file   protoreflect.FileDescriptor
	// explicitMapEntries is true if the schema's text declares its maps as messages with
	// the map_entry option. Java's serializer can register them that way.
	explicitMapEntries bool
}

func (s *registeredSchema) message(indexes []int64) (*Message, error) {
	desc, err := s.messageAt(indexes)
	if err = cmp.Or(err, s.schema.types.unusable[desc]); err != nil {
		return nil, err
	}
	return s.schema.cachedMessage(desc, stripPrefix), nil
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

func (c *Confluent) fetch(ctx context.Context, id uint32) (*registeredSchema, error) {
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

// withReferences returns the text of a schema and of all the files that it refers
// to, by file name. If two versions of a file are referred to, it uses the one that
// is fewer imports away from the root.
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
		// Old records may still need a schema that has been soft-deleted.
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

// getSchema downloads one schema. Every error counts as "unavailable", unless the
// schema is too large or the registry itself says that it does not exist. Otherwise
// a wrong URL or password would send a whole topic to the DLQ.
func (c *Confluent) getSchema(ctx context.Context, path, query string) (*storedSchema, error) {
	var stored storedSchema
	err := c.getJSON(ctx, path, query, &stored)
	switch {
	case err == nil && stored.Text == "":
		return nil, unavailableError{c.notARegistry(path)}
	case err == nil:
		return &stored, nil
	case errors.Is(err, errTooLarge) || saysNotFound(err):
		return nil, err
	}
	return nil, unavailableError{err}
}

// saysNotFound reports whether the registry answered with one of its own "not found"
// codes, such as 40403. A wrong URL gives only a plain 404.
func saysNotFound(err error) bool {
	var body struct {
		Code int `json:"error_code"`
	}
	answer, ok := errors.AsType[*statusError](err)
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

func compileRegistered(ctx context.Context, root string, texts map[string]string) (*registeredSchema, error) {
	set := newFileSet(" among the schema's references")
	for name, text := range texts {
		// The parser's own checks would refuse the map_entry option.
		set.addSource(name, []byte(text), false)
	}
	schema, err := set.link(ctx)
	if err = cmp.Or(set.failed[root].err, err); err != nil {
		return nil, err
	}
	return &registeredSchema{
		schema: schema, file: schema.files[root], explicitMapEntries: slices.ContainsFunc(set.unlinked(root).MessageType, declaresMapEntry),
	}, nil
}

func declaresMapEntry(message *descriptorpb.DescriptorProto) bool {
	isMapEntry := func(option *descriptorpb.UninterpretedOption) bool {
		return option.Name[0].GetNamePart() == "map_entry"
	}
	return slices.ContainsFunc(message.GetOptions().GetUninterpretedOption(), isMapEntry) || slices.ContainsFunc(message.NestedType, declaresMapEntry)
}
