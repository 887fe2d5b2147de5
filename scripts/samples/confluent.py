"""Writes cases for testdata/confluent with Confluent's own serializers. The requests that must follow are written out here.

    pip install 'confluent-kafka[avro,json,protobuf]==2.16.2'
    python scripts/samples/confluent.py testdata/confluent
"""
import base64
import datetime as dt
import json
import sys
import uuid
from decimal import Decimal

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

BASE = {"subject.name.strategy.type": "TOPIC"}
IN_HEADER = BASE | {"schema.id.serializer": header_schema_id_serializer}


class Case:
    def __init__(self, name, **env):
        self.name, self.env, self.records, self.want = name, env, [], []
        self.client = SchemaRegistryClient.new_client({"url": "mock://" + name})

    def avro(self, schema, *references, conf=BASE):
        return AvroSerializer(self.client, Schema(json.dumps(schema), "AVRO", list(references)), conf=conf)

    def reference(self, name, schema, kind, *references):
        self.client.register_schema(name, Schema(json.dumps(schema), kind, list(references)))
        return SchemaReference(name, name, 1)

    def add(self, key, value, method, target, body):
        """key and value are each None, or a serializer and what to give it."""
        headers = []
        def encode(part, field):
            return part and base64.b64encode(part[0](part[1], SerializationContext("orders", field, headers))).decode()
        self.records.append({"key": encode(key, MessageField.KEY), "value": encode(value, MessageField.VALUE),
                             "headers": {name: base64.b64encode(value).decode() for name, value in headers}})
        self.want.append(f"{method} {target} {body}")

    def save(self, proto_text=None):
        registry = {}
        for subject in self.client.get_subjects():
            for version in self.client.get_versions(subject):
                found = self.client.get_version(subject, version)
                # A real registry answers with the text of a .proto file, which the mock cannot print.
                reply = {"schema": proto_text if found.schema.schema_type == "PROTOBUF" else found.schema.schema_str}
                if found.schema.schema_type != "AVRO":
                    reply["schemaType"] = found.schema.schema_type
                if found.schema.references:
                    reply["references"] = [r.to_dict() for r in found.schema.references]
                for path in f"/schemas/ids/{found.schema_id}", f"/schemas/guids/{found.guid}", f"/subjects/{subject}/versions/{version}":
                    registry[path] = reply
        with open(f"{sys.argv[1]}/{self.name}.json", "w") as file:
            json.dump({"env": self.env, "registry": registry, "records": self.records, "want": self.want}, file, indent=1, sort_keys=True)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(kind, meaning, **more):
    return {"type": kind, "logicalType": meaning, **more}


def every_type():
    c = Case("avro-every-type")
    at = dt.datetime(2024, 3, 5, 14, 7, 9, 125250, dt.timezone.utc)
    fields = {
        "nothing": ("null", None, "null"),
        "flag": ("boolean", True, "true"),
        "small": ("int", -2**31, "-2147483648"),
        "large": ("long", 2**63 - 1, "9223372036854775807"),
        "single": ("float", 0.1, "0.1"),
        "precise": ("double", -1.5e300, "-1.5E300"),
        "infinite": ("double", float("inf"), '"Infinity"'),
        "text": ("string", 'é"\n', r'"é\"\n"'),
        "data": ("bytes", b"\xff\x00", '"/wA="'),
        "pair": ({"type": "fixed", "name": "Pair", "size": 2}, b"ab", '"YWI="'),
        "status": ({"type": "enum", "name": "Status", "symbols": ["NEW", "PAID"]}, "PAID", '"PAID"'),
        "history": ({"type": "array", "items": "Status"}, ["NEW", "PAID"], '["NEW","PAID"]'),
        "stock": ({"type": "map", "values": ["null", "int"]}, {"a": 1, "b": None}, '{"a":1,"b":null}'),
        "either": (["string", record("Card", last="string"), "null"], {"last": "42"}, '{"last":"42"}'),
        "total": (logical("bytes", "decimal", precision=38, scale=10), Decimal("-1234567890123456789012345678.0123456789"), "-1234567890123456789012345678.0123456789"),
        "fee": (logical("fixed", "decimal", name="Fee", size=4, precision=9, scale=3), Decimal("0.005"), "0.005"),
        "id": (logical("string", "uuid"), uuid.UUID(int=255), '"00000000-0000-0000-0000-0000000000ff"'),
        "packed_id": (logical("fixed", "uuid", name="Id", size=16), uuid.UUID(int=254).bytes, '"00000000-0000-0000-0000-0000000000fe"'),
        "day": (logical("int", "date"), dt.date(2024, 2, 29), '"2024-02-29"'),
        "time_ms": (logical("int", "time-millis"), dt.time(1, 2, 3), '"01:02:03"'),
        "time_us": (logical("long", "time-micros"), at.time(), '"14:07:09.125250"'),
        "at_ms": (logical("long", "timestamp-millis"), at, '"2024-03-05T14:07:09.125Z"'),
        "at_us": (logical("long", "timestamp-micros"), at.replace(year=1900), '"1900-03-05T14:07:09.125250Z"'),
        "at_ns": (logical("long", "timestamp-nanos"), 1, '"1970-01-01T00:00:00.000000001Z"'),
        "local_ms": (logical("long", "local-timestamp-millis"), at.replace(tzinfo=None), '"2024-03-05T14:07:09.125"'),
        "local_us": (logical("long", "local-timestamp-micros"), at.replace(tzinfo=None), '"2024-03-05T14:07:09.125250"'),
        "local_ns": (logical("long", "local-timestamp-nanos"), -1, '"1969-12-31T23:59:59.999999999"'),
        "wait": (logical("fixed", "duration", name="Wait", size=12), bytes([1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]), '{"months":1,"days":2,"milliseconds":3}'),
        "unknown": (logical("int", "unheard-of"), 7, "7"),
    }
    serializer = c.avro(record("shop.Everything", **{name: f[0] for name, f in fields.items()}))
    c.add(None, (serializer, {name: f[1] for name, f in fields.items()}), "PUT", "/orders", "{" + ",".join(f'"{name}":{f[2]}' for name, f in fields.items()) + "}")
    c.add(None, (c.avro({"type": "bytes"}), b"\x06raw"), "PUT", "/orders", '"BnJhdw=="')
    c.save()


def references():
    c = Case("avro-references")
    currency = c.reference("common.Currency", {"type": "enum", "name": "common.Currency", "symbols": ["EUR", "JPY"]}, "AVRO")
    money = c.reference("common.Money", record("common.Money", cents="long", currency="Currency"), "AVRO", currency)
    part = c.reference("shop.Part", record("shop.Part", price="common.Money", parts={"type": "array", "items": "Part"}), "AVRO", money)
    order = c.avro(record("shop.Order", part="Part", currency="common.Currency"), part, currency)
    price = {"cents": 5, "currency": "JPY"}
    value = {"part": {"price": price, "parts": [{"price": price, "parts": []}]}, "currency": "EUR"}
    c.add(None, (order, value), "PUT", "/orders", json.dumps(value, separators=(",", ":")))
    c.add(None, (c.avro(["shop.Part", "common.Money"], part, money), price), "PUT", "/orders", '{"cents":5,"currency":"JPY"}')
    c.save()


def keys_and_headers():
    c = Case("keys-and-headers", SINK_HTTP_SERVICE_URL="{{SINK}}/orders/{$._key_.id}", SINK_HTTP_TOMBSTONE="delete", SINK_HTTP_MAX_CONNECTIONS="1")
    text = 'syntax = "proto3"; package shop; message Key { string id = 1; } message Order { int32 size = 1; }'
    file = descriptor_pool.Default().Add(text_format.Parse('''name: "shop.proto" package: "shop" syntax: "proto3"
        message_type { name: "Key" field { name: "id" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }
        message_type { name: "Order" field { name: "size" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL } }''', descriptor_pb2.FileDescriptorProto()))
    key, order = (message_factory.GetMessageClass(file.message_types_by_name[name]) for name in ("Key", "Order"))
    for framing, conf in ("prefix", BASE), ("header", IN_HEADER):
        def json_schema(title):
            return JSONSerializer(json.dumps({"title": title, "type": "object"}), c.client, conf=conf)
        keys = {"avro": (c.avro(record("Key", id="string"), conf=conf), dict), "json": (json_schema("Key"), dict), "protobuf": (ProtobufSerializer(key, c.client, conf), key)}
        values = {"avro": (c.avro(record("Order", size="int"), conf=conf), dict), "json": (json_schema("Order"), dict), "protobuf": (ProtobufSerializer(order, c.client, conf), order)}
        for key_kind, (key_serializer, make_key) in keys.items():
            for value_kind, (serializer, make) in values.items():
                name = f"{framing}-{key_kind}-{value_kind}"
                c.add((key_serializer, make_key(id=name)), (serializer, make(size=3)), "PUT", "/orders/" + name, '{"size":3}')
            c.add((key_serializer, make_key(id=name)), None, "DELETE", "/orders/" + name, "")
    c.save(text)


def plain_keys():
    c = Case("avro-plain-keys", SINK_HTTP_SERVICE_URL="{{SINK}}/orders/{$._key_}", SINK_HTTP_TOMBSTONE="delete")
    value = (c.avro(record("Order", size="int")), {"size": 3})
    for key, name in ((c.avro({"type": "string"}), "a/1"), "a%2F1"), ((c.avro({"type": "long"}), 2**53 + 1), "9007199254740993"), ((lambda text, _: text.encode(), "text"), "text"):
        c.add(key, value, "PUT", "/orders/" + name, '{"size":3}')
        c.add(key, None, "DELETE", "/orders/" + name, "")
    c.save()


every_type()
references()
keys_and_headers()
plain_keys()
