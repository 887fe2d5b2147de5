package rowfile

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// These functions write the types that JSON does not have, in the same way for Avro and Parquet.

var errTooDeep = fmt.Errorf("nested more than %d deep", jsontext.MaxDepth)

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func appendTime(dst []byte, t time.Time) []byte {
	return strconv.AppendQuote(dst, t.UTC().Format(time.RFC3339Nano))
}

func appendTimeOfDay(dst []byte, sinceMidnight time.Duration) []byte {
	return strconv.AppendQuote(dst, time.Time{}.Add(sinceMidnight).Format("15:04:05.999999999"))
}

func appendDecimal(dst []byte, number *big.Rat) []byte {
	digits, _ := number.FloatPrec() // exact, as the denominator divides a power of ten
	return append(dst, number.FloatString(digits)...)
}

func appendUUID(dst, id []byte) []byte {
	return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
