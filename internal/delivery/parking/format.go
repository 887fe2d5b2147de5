package parking

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"strings"
)

// docs/reference/stored-formats.md describes the stored format. A checkpoint's prefix holds its version.
const (
	version1Prefix = "firehose1:"
	version2Prefix = "firehose2:"
)

// kind says how an exception is stored.
type kind uint64

const (
	keyHash kind = iota
	destinationHash
	keyOfRecord
	keyOfEarlierRecord
	keyHashAndOutput
	tenantHash
	// These two are not exceptions. They give the destination of the keys that follow.
	destinationOfKeys
	tenantOfKeys

	kindBits, version1KindBits = 3, 2
	// maxSpan keeps the distance between two offsets small enough to share a number with a kind.
	maxSpan = math.MaxInt64 >> kindBits
	// maxListBytes limits what a compressed list of exceptions may inflate to.
	maxListBytes = 32 * 2 * maxExceptions
)

// The bits of the header's last number, below the subscription.
const (
	hasStoppedBit = 1 << iota
	isCompactBit
	subscriptionShift = iota
)

// Encode returns the checkpoint as text of at most limit bytes. It names keys by their hashes if those fit, and otherwise
// by offsets, which the next owner has to read. If the exceptions still do not fit, it lowers High until they do.
// The text is empty if not even a checkpoint without exceptions fits.
func (c *Checkpoint) Encode(limit int) string {
	c.sort()
	if len(c.Exceptions) < limit {
		if text := c.encode(false); len(text) <= limit {
			return text
		}
	}
	for len(c.Exceptions) > 0 {
		text := c.encode(true)
		if len(text) <= limit {
			return text
		}
		// The size grows about evenly with the exceptions, so few tries are needed.
		c.lowerTo(c.Exceptions[len(c.Exceptions)*limit/len(text)*19/20].From)
	}
	if text := c.encode(false); len(text) <= limit {
		return text
	}
	return ""
}

func (c *Checkpoint) encode(isCompact bool) string {
	owner := int64(c.Subscription) << subscriptionShift
	if c.HasStopped {
		owner |= hasStoppedBit
	}
	if isCompact {
		owner |= isCompactBit
	}
	data := binary.LittleEndian.AppendUint64(c.TopicID[:], c.Fingerprint)
	for _, n := range [...]int64{int64(c.Partition), c.Offset, c.High - c.Offset, c.Unsettled, owner} {
		data = binary.AppendUvarint(data, uint64(n))
	}

	list, keySum := c.encodeExceptions(isCompact)
	if isCompact {
		compressed := bytes.NewBuffer(binary.LittleEndian.AppendUint32(nil, keySum))
		writer, _ := flate.NewWriter(compressed, flate.BestSpeed) // the level is valid, and writing to a buffer cannot fail
		_, _ = writer.Write(list)
		_ = writer.Close()
		list = compressed.Bytes()
	}
	data = append(data, list...)
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return version2Prefix + base64.RawURLEncoding.EncodeToString(data)
}

func (c *Checkpoint) encodeExceptions(isCompact bool) (list []byte, keySum uint32) {
	previous := c.Offset
	add := func(k kind, from int64, hash uint64) {
		list, previous = binary.AppendUvarint(list, uint64(from-previous)<<kindBits|uint64(k)), from
		list = binary.LittleEndian.AppendUint64(list, hash)[:len(list)+k.hashBytes()]
	}
	var ofKeys Exception
	for _, e := range c.Exceptions {
		if e.IsDestination {
			add(e.either(destinationHash, tenantHash), e.From, uint64(e.Destination))
			continue
		}
		k := e.keyKind(isCompact)
		isInRecord := k.hashBytes() == 0
		if isInRecord {
			keySum += uint32(e.Key)
		}
		if e.IsForTenant != ofKeys.IsForTenant || e.Destination != ofKeys.Destination && !isInRecord {
			ofKeys = e
			add(e.either(destinationOfKeys, tenantOfKeys), e.From, uint64(e.Destination))
		}
		add(k, e.From, e.Key)
		if k == keyHashAndOutput {
			list = binary.AppendUvarint(list, uint64(e.Output.Before))
			list = binary.AppendUvarint(list, uint64(e.Output.Version))
		}
	}
	return list, keySum
}

func (e Exception) either(forDestination, forTenant kind) kind {
	if e.IsForTenant {
		return forTenant
	}
	return forDestination
}

func (e Exception) keyKind(isCompact bool) kind {
	switch {
	case e.Output.Before > 0:
		return keyHashAndOutput
	case isCompact && e.anchor == recordAtNext:
		return keyOfRecord
	case isCompact && e.anchor == recordBeforeNext:
		return keyOfEarlierRecord
	}
	return keyHash
}

func (k kind) hashBytes() int {
	switch k {
	case keyHash, keyHashAndOutput:
		return keyBits / 8
	case destinationHash, tenantHash, destinationOfKeys, tenantOfKeys:
		return 4
	default:
		return 0
	}
}

// The reasons why stored text is not a checkpoint to resume from.
var (
	ErrNoCheckpoint  = errors.New("the commit has no checkpoint of this version")
	ErrOtherTopic    = errors.New("the checkpoint is from another topic of the same name, such as the original of a mirror")
	errDamaged       = errors.New("the checkpoint is damaged")
	errOtherOffset   = errors.New("the checkpoint belongs to another offset or partition")
	errOtherSettings = errors.New("the settings or the schema's fields that decide a record's key or destination have changed")
)

// Verify returns an error unless a partition of that origin, with that committed offset, may resume from the checkpoint.
func (c *Checkpoint) Verify(origin Origin, offset int64) error {
	switch {
	case c.TopicID != origin.TopicID && c.TopicID != [16]byte{} && origin.TopicID != [16]byte{}:
		return ErrOtherTopic
	case c.Offset != offset || c.Partition != origin.Partition:
		return errOtherOffset
	case c.TopicID != origin.TopicID || c.Fingerprint != origin.Fingerprint && c.High > c.Offset:
		return errOtherSettings
	}
	return nil
}

// Decode reads the text that was stored with a committed offset. Any tool can write there, so it
// trusts nothing. After an error, the partition must be read from that offset.
func Decode(text string) (Checkpoint, error) {
	encoded, isVersion2 := strings.CutPrefix(text, version2Prefix)
	if !isVersion2 && !strings.HasPrefix(text, version1Prefix) {
		return Checkpoint{}, ErrNoCheckpoint
	}
	const fixedBytes = 16 + 8
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(encoded, version1Prefix))
	end := len(data) - crc32.Size
	if err != nil || end < fixedBytes || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return Checkpoint{}, errDamaged
	}
	in := reader{rest: data[fixedBytes:end]}
	partition, offset, span, unsettled := in.number(), in.number(), in.number(), in.number()
	owner, bits := uint64(0), version1KindBits
	if isVersion2 {
		owner, bits = in.number(), kindBits
	}
	if partition > math.MaxInt32 || span > maxSpan || offset > math.MaxInt64-span || unsettled > span {
		return Checkpoint{}, errDamaged
	}
	c := Checkpoint{
		Origin: Origin{TopicID: [16]byte(data), Partition: int32(partition), Fingerprint: binary.LittleEndian.Uint64(data[16:])},
		Owner:  Owner{Subscription: uint32(owner >> subscriptionShift), HasStopped: owner&hasStoppedBit != 0},
		Offset: int64(offset), High: int64(offset + span), Unsettled: int64(unsettled),
	}
	if owner&isCompactBit != 0 {
		c.keySum, c.hasKeySum = uint32(in.fixed(4)), true
		in.rest, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(in.rest)), maxListBytes))
		in.isDamaged = in.isDamaged || err != nil || len(in.rest) == maxListBytes
	}
	c.decodeExceptions(&in, bits)
	if in.isDamaged {
		return Checkpoint{}, errDamaged
	}
	return c, nil
}

func (c *Checkpoint) decodeExceptions(in *reader, bits int) {
	// In version 1, each destination was a tenant.
	isVersion1 := bits == version1KindBits
	ofKeys := Exception{IsForTenant: isVersion1}
	for from := c.Offset; len(in.rest) > 0 && !in.isDamaged; {
		number := in.number()
		k, distance := kind(number&(1<<bits-1)), number>>bits
		in.isDamaged = in.isDamaged || distance >= uint64(c.High-from)
		from += int64(distance)
		e, hash := ofKeys, in.fixed(k.hashBytes())
		e.From, e.Key = from, hash
		switch k {
		case keyHash:
		case destinationHash, tenantHash:
			e = Exception{From: from, Destination: uint32(hash), IsDestination: true, IsForTenant: k == tenantHash || isVersion1}
		case keyOfRecord:
			e.anchor, e.isUnresolved = recordAtNext, true
		case keyOfEarlierRecord:
			e.anchor, e.isUnresolved = recordBeforeNext, true
		case keyHashAndOutput:
			e.Output = Output{Before: uint32(in.number()), Version: uint32(in.number())}
		case destinationOfKeys, tenantOfKeys:
			ofKeys = Exception{Destination: uint32(hash), IsForTenant: k == tenantOfKeys}
			continue
		}
		c.Exceptions = append(c.Exceptions, e)
	}
}

// reader reads numbers until its bytes end too early.
type reader struct {
	rest      []byte
	isDamaged bool
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.rest, r.isDamaged = r.rest[max(0, size):], r.isDamaged || size <= 0
	return n
}

func (r *reader) fixed(size int) uint64 {
	var padded [8]byte
	copied := copy(padded[:size], r.rest)
	r.rest, r.isDamaged = r.rest[copied:], r.isDamaged || copied < size
	return binary.LittleEndian.Uint64(padded[:])
}
