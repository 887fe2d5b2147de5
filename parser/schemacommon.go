package parser

import (
	"google.golang.org/genproto/googleapis/type/calendarperiod"
	"google.golang.org/genproto/googleapis/type/color"
	"google.golang.org/genproto/googleapis/type/date"
	"google.golang.org/genproto/googleapis/type/datetime"
	"google.golang.org/genproto/googleapis/type/dayofweek"
	"google.golang.org/genproto/googleapis/type/decimal"
	"google.golang.org/genproto/googleapis/type/expr"
	"google.golang.org/genproto/googleapis/type/fraction"
	"google.golang.org/genproto/googleapis/type/interval"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/genproto/googleapis/type/money"
	"google.golang.org/genproto/googleapis/type/month"
	"google.golang.org/genproto/googleapis/type/phone_number"
	"google.golang.org/genproto/googleapis/type/postaladdress"
	"google.golang.org/genproto/googleapis/type/quaternion"
	"google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

var googleTypes = []protoreflect.FileDescriptor{
	calendarperiod.File_google_type_calendar_period_proto,
	color.File_google_type_color_proto,
	date.File_google_type_date_proto,
	datetime.File_google_type_datetime_proto,
	dayofweek.File_google_type_dayofweek_proto,
	decimal.File_google_type_decimal_proto,
	expr.File_google_type_expr_proto,
	fraction.File_google_type_fraction_proto,
	interval.File_google_type_interval_proto,
	latlng.File_google_type_latlng_proto,
	money.File_google_type_money_proto,
	month.File_google_type_month_proto,
	phone_number.File_google_type_phone_number_proto,
	postaladdress.File_google_type_postal_address_proto,
	quaternion.File_google_type_quaternion_proto,
	timeofday.File_google_type_timeofday_proto,
}

const (
	confluentDecimal = "confluent/type/decimal.proto"
	confluentVariant = "confluent/type/variant.proto"
	// confluentMeta declares only custom options, which are ignored. So an empty file can replace it.
	confluentMeta = "confluent/meta.proto"
	// confluentGoDecimal is the path under which Confluent's Go client registers it.
	confluentGoDecimal = "confluent/types/decimal.proto"
)

// commonTypes returns one of the files that Confluent's registry lets a schema
// import without a reference, or nil for any other name. It is used only if the user
// has not supplied that file.
func commonTypes(name string) *descriptorpb.FileDescriptorProto {
	for _, file := range googleTypes {
		if file.Path() == name {
			return protodesc.ToFileDescriptorProto(file)
		}
	}
	file := &descriptorpb.FileDescriptorProto{Name: &name, Package: new("confluent.type"), Syntax: new("proto3")}
	switch name {
	case confluentDecimal:
		file.MessageType = []*descriptorpb.DescriptorProto{{Name: new("Decimal"), Field: []*descriptorpb.FieldDescriptorProto{
			{Name: new("value"), JsonName: new("value"), Number: proto.Int32(1), Type: descriptorpb.FieldDescriptorProto_TYPE_BYTES.Enum()},
			{Name: new("precision"), JsonName: new("precision"), Number: proto.Int32(2), Type: descriptorpb.FieldDescriptorProto_TYPE_UINT32.Enum()},
			{Name: new("scale"), JsonName: new("scale"), Number: proto.Int32(3), Type: descriptorpb.FieldDescriptorProto_TYPE_INT32.Enum()},
		}}}
	case confluentVariant:
		file.MessageType = []*descriptorpb.DescriptorProto{{Name: new("Variant"), Field: []*descriptorpb.FieldDescriptorProto{
			{Name: new("metadata"), JsonName: new("metadata"), Number: proto.Int32(1), Type: descriptorpb.FieldDescriptorProto_TYPE_BYTES.Enum()},
			{Name: new("value"), JsonName: new("value"), Number: proto.Int32(2), Type: descriptorpb.FieldDescriptorProto_TYPE_BYTES.Enum()},
		}}}
	case confluentMeta:
		file.Package = new("confluent")
	case confluentGoDecimal:
		file.Dependency, file.PublicDependency = []string{confluentDecimal}, []int32{0}
	default:
		return nil
	}
	return file
}

// isBuiltIn reports whether a file can be imported without being supplied.
func isBuiltIn(name string) bool { return wellKnown(name) != nil || commonTypes(name) != nil }

// substituteFile returns a file to use for an import that is missing. Except for the
// common types, the file is empty. That is often enough, because many files are
// imported only for their options.
func substituteFile(name string) *descriptorpb.FileDescriptorProto {
	if file := commonTypes(name); file != nil {
		return file
	}
	return &descriptorpb.FileDescriptorProto{Name: &name}
}
