package rowfile

import (
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
	"github.com/twmb/avro"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// logicalType returns the field's logical type. Older writers set only a converted type, which it translates.
func (n *node) logicalType() format.LogicalTypeValue {
	switch {
	case n.LogicalType.Value != nil || !n.ConvertedType.Valid:
		return n.LogicalType.Value
	case n.hasConvertedType(deprecated.UTF8), n.hasConvertedType(deprecated.Enum), n.hasConvertedType(deprecated.Json):
		return &format.StringType{}
	case n.hasConvertedType(deprecated.Decimal):
		return &format.DecimalType{Scale: n.Scale.V}
	case n.hasConvertedType(deprecated.Date):
		return &format.DateType{}
	case n.hasConvertedType(deprecated.TimestampMillis):
		return &format.TimestampType{Unit: format.TimeUnit{Value: &format.MilliSeconds{}}}
	case n.hasConvertedType(deprecated.TimestampMicros):
		return &format.TimestampType{Unit: format.TimeUnit{Value: &format.MicroSeconds{}}}
	case n.hasConvertedType(deprecated.Uint32), n.hasConvertedType(deprecated.Uint64):
		return &format.IntType{}
	}
	return nil
}

func durationOf(unit format.TimeUnit) time.Duration {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return time.Millisecond
	case *format.MicroSeconds:
		return time.Microsecond
	}
	return time.Nanosecond
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

const secondsInDay = 24 * 60 * 60

func appendLeaf(dst []byte, n *node, v parquet.Value) []byte {
	switch t := n.logicalType().(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return jsontext.AppendString(dst, v.ByteArray())
	case *format.UUIDType:
		return appendUUID(dst, v.ByteArray())
	case *format.DateType:
		return appendTime(dst, time.Unix(integerOf(v)*secondsInDay, 0))
	case *format.TimeType:
		return appendTimeOfDay(dst, time.Duration(integerOf(v))*durationOf(t.Unit))
	case *format.TimestampType:
		unit := int64(durationOf(t.Unit))
		perSecond := int64(time.Second) / unit
		return appendTime(dst, time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*unit))
	case *format.DecimalType:
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil)
			return appendDecimal(dst, new(big.Rat).SetFrac(big.NewInt(integerOf(v)), scale))
		}
		return appendDecimal(dst, avro.RatFromBytes(v.ByteArray(), int(t.Scale))) // Parquet and Avro encode a decimal's bytes in the same way
	case *format.IntType:
		if !t.IsSigned && v.Kind() == parquet.Int32 {
			return strconv.AppendUint(dst, uint64(v.Uint32()), 10)
		} else if !t.IsSigned {
			return strconv.AppendUint(dst, v.Uint64(), 10)
		}
	}
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(dst, v.Boolean())
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(dst, integerOf(v), 10)
	case parquet.Int96: // Spark's timestamp: nanoseconds, then a Julian day
		const unixEpochDay = 2_440_588
		parts := v.Int96()
		return appendTime(dst, time.Unix((int64(parts[2])-unixEpochDay)*secondsInDay, int64(parts[1])<<32|int64(parts[0])))
	case parquet.Float:
		return jsontext.AppendFloatOrName(dst, float64(v.Float()), 32)
	case parquet.Double:
		return jsontext.AppendFloatOrName(dst, v.Double(), 64)
	default:
		return appendBase64(dst, v.ByteArray())
	}
}
