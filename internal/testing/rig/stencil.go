package rig

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
)

const schemaPath = "/v1beta1/namespaces/shop/schemas/orders"

// Stencil is a schema registry. Its first version is the schema in testdata. To inject
// a fault, give Answer a function that calls Serve for the requests that should succeed.
type Stencil struct {
	*Endpoint
	// SchemaURL is the value for SCHEMA_REGISTRY_STENCIL_URLS.
	SchemaURL string

	versionsMu sync.Mutex
	versions   [][]byte
}

// NewStencil starts a registry on loopback. It is closed when the test ends.
func NewStencil(t T) *Stencil {
	t.Helper()
	s := &Stencil{Endpoint: NewEndpoint(t), versions: [][]byte{Descriptors(t)}}
	s.SchemaURL = s.URL + schemaPath
	s.Answer(s.Serve)
	return s
}

// Descriptors returns testdata's schema as a FileDescriptorSet.
func Descriptors(t T) []byte {
	t.Helper()
	set, err := os.ReadFile(Path(t, "testdata/schema/descriptors.bin"))
	Must(t, err)
	return set
}

// Publish adds a FileDescriptorSet as the next version.
func (s *Stencil) Publish(set []byte) {
	s.versionsMu.Lock()
	defer s.versionsMu.Unlock()
	s.versions = append(s.versions, set)
}

// Serve answers as a healthy registry does.
func (s *Stencil) Serve(request *Request) Reply {
	s.versionsMu.Lock()
	defer s.versionsMu.Unlock()
	var numbers []string
	for i, set := range s.versions {
		number := strconv.Itoa(i + 1)
		isLatest := i == len(s.versions)-1
		if request.Target == schemaPath+"/versions/"+number || request.Target == schemaPath && isLatest {
			return Reply{Status: http.StatusOK, Body: set}
		}
		numbers = append(numbers, number)
	}
	if request.Target == schemaPath+"/versions" {
		return Reply{Status: http.StatusOK, Body: fmt.Appendf(nil, `{"versions":[%s]}`, strings.Join(numbers, ","))}
	}
	return Reply{Status: http.StatusNotFound}
}
