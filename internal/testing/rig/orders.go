package rig

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"
)

// OrderClass is the message that orders are encoded as.
const OrderClass = "com.example.shop.Order"

// An order's order_id field is idPrefix followed by its id.
const idPrefix = "order-"

// Orders describes a series of orders with consecutive ids. Order n has key n%Keys,
// and key k is in partition k%Partitions.
type Orders struct {
	// First is the id of the first order.
	First, Count int
	// Keys is the number of keys. If it is 0, each order has its own key.
	Keys       int
	Partitions int32
	// Note is the text of the note field. Use it to make the orders larger.
	Note string
}

// Records encodes the orders.
func (o Orders) Records() []*kgo.Record {
	records := make([]*kgo.Record, o.Count)
	for i := range records {
		id, key := o.First+i, o.First+i
		if o.Keys > 0 {
			key %= o.Keys
		}
		records[i] = Order(id, key, int32(key)%max(1, o.Partitions), o.Note)
	}
	return records
}

// Order encodes one order. Its key is text, and its customer_id is the key's number.
func Order(id, key int, partition int32, note string) *kgo.Record {
	const paid = 2
	createdAt := appendVarint(nil, 1, 1_700_000_000+id)
	value := appendBytes(nil, 1, []byte(idPrefix+strconv.Itoa(id)))
	value = appendVarint(value, 2, key)
	value = appendVarint(value, 3, paid)
	value = protowire.AppendFixed64(protowire.AppendTag(value, 4, protowire.Fixed64Type), math.Float64bits(19.5))
	value = appendBytes(value, 5, createdAt)
	if note != "" {
		value = appendBytes(value, 18, []byte(note))
	}
	return &kgo.Record{Key: []byte("customer-" + strconv.Itoa(key)), Value: value, Partition: partition}
}

func appendVarint(b []byte, field protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(value))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

// OrderID returns the id of an encoded order, or -1 if the bytes are not an order.
func OrderID(value []byte) int {
	if len(value) == 0 {
		return -1
	}
	text, _ := protowire.ConsumeBytes(value[1:])
	digits, found := bytes.CutPrefix(text, []byte(idPrefix))
	id, err := strconv.Atoi(string(digits))
	if !found || err != nil {
		return -1
	}
	return id
}

// IDs returns the ids of the orders in the request's body. It reads them from the
// base64 envelopes if there are any. Otherwise it looks for order_id values in the text.
func (r *Request) IDs() []int {
	var ids []int
	for _, rest := range bytes.Split(r.Body, []byte(`"log_message":"`))[1:] {
		text, _, _ := bytes.Cut(rest, []byte(`"`))
		// Only the first bytes are decoded. They hold the id, and the padding at the end
		// may be escaped, which is not valid base64.
		value, _ := base64.StdEncoding.AppendDecode(nil, text[:min(len(text), 32)])
		ids = append(ids, OrderID(value))
	}
	if ids != nil {
		return ids
	}
	for _, rest := range bytes.Split(r.Body, []byte(idPrefix))[1:] {
		digits := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]
		if id, err := strconv.Atoi(string(digits)); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
