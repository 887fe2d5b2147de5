package testschema

import (
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Reflection is a grpc-go server that has only the reflection service.
type Reflection struct {
	// Address is host:port.
	Address string
	files   atomic.Pointer[linker.Files]
}

// NewReflection starts a server on loopback that describes the files and their services. It is stopped when the test ends.
func NewReflection(t testing.TB, files Files, options ...grpc.ServerOption) *Reflection {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r, server := &Reflection{Address: listener.Addr().String()}, grpc.NewServer(options...)
	r.Publish(t, files)
	reflectionv1.RegisterServerReflectionServer(server, reflection.NewServerV1(reflection.ServerOptions{Services: r, DescriptorResolver: r}))
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(server.Stop)
	return r
}

// Publish replaces the files, as a new release of the server does.
func (r *Reflection) Publish(t testing.TB, files Files) {
	t.Helper()
	linked, err := files.compiler().Compile(t.Context(), slices.Collect(maps.Keys(files))...)
	check(t, err)
	r.files.Store(&linked)
}

// GetServiceInfo implements reflection.ServiceInfoProvider.
func (r *Reflection) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := map[string]grpc.ServiceInfo{}
	for _, file := range *r.files.Load() {
		for i := range file.Services().Len() {
			services[string(file.Services().Get(i).FullName())] = grpc.ServiceInfo{}
		}
	}
	return services
}

// FindFileByPath implements protodesc.Resolver.
func (r *Reflection) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	return r.files.Load().AsResolver().FindFileByPath(path)
}

// FindDescriptorByName implements protodesc.Resolver.
func (r *Reflection) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	return r.files.Load().AsResolver().FindDescriptorByName(name)
}
