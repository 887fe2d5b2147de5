// Writes testdata/debezium: what Debezium captures from PostgreSQL, in three of Kafka Connect's formats.
// It needs an empty database on 127.0.0.1, with wal_level=logical and a user postgres without a password.
//
//   mvn -f scripts/samples/pom.xml dependency:copy-dependencies -DoutputDirectory=/tmp/jars
//   java -cp '/tmp/jars/*' scripts/samples/Capture.java PORT testdata/debezium
import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.ByteBuffer;
import java.sql.DriverManager;
import java.util.*;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

public class Capture {
  interface Encoder {
    byte[] encode(Schema schema, Object value) throws Exception;
  }

  public static void main(String[] args) throws Exception {
    var records = capture(args[0]);
    for (var withSchemas : List.of(true, false)) {
      var converter = new JsonConverter();
      converter.configure(Map.of("schemas.enable", withSchemas), false);
      write(new File(args[1], withSchemas ? "json-with-schemas.json" : "json.json"), records, Map.of(),
          (schema, value) -> converter.fromConnectData("", schema, value));
    }
    var avro = new AvroData(100);
    var ids = new ArrayList<String>();
    var registry = new TreeMap<String, Object>();
    write(new File(args[1], "avro.json"), records, registry, (schema, value) -> {
      var avroSchema = avro.fromConnectSchema(schema);
      if (!ids.contains(avroSchema.toString())) {
        ids.add(avroSchema.toString());
        registry.put("/schemas/ids/" + ids.size(), Map.of("schema", avroSchema.toString()));
      }
      var out = new ByteArrayOutputStream();
      out.write(ByteBuffer.allocate(5).put((byte) 0).putInt(ids.indexOf(avroSchema.toString()) + 1).array());
      new GenericDatumWriter<>(avroSchema).write(avro.fromConnectData(schema, value), EncoderFactory.get().directBinaryEncoder(out, null));
      return out.toByteArray();
    });
    System.exit(0);
  }

  static void write(File file, List<SourceRecord> records, Map<String, Object> registry, Encoder encoder) throws Exception {
    var encoded = new ArrayList<Object>();
    for (var record : records) {
      var parts = new TreeMap<String, byte[]>();
      parts.put("key", record.key() == null ? null : encoder.encode(record.keySchema(), record.key()));
      parts.put("value", record.value() == null ? null : encoder.encode(record.valueSchema(), record.value()));
      encoded.add(parts);
    }
    new ObjectMapper().writerWithDefaultPrettyPrinter().writeValue(file, new TreeMap<>(Map.of("registry", registry, "records", encoded)));
  }

  // It keeps every event of the table, and the first event of each other topic.
  static List<SourceRecord> capture(String port) throws Exception {
    var sql = DriverManager.getConnection("jdbc:postgresql://127.0.0.1:" + port + "/postgres", "postgres", "").createStatement();
    sql.execute("create table orders (id bigint primary key, note text, total numeric(12,2), rate numeric, due date, opens time, "
        + "placed timestamp(3), packed timestamp, paid timestamptz, holidays date[])");
    sql.execute("insert into orders values (1, 'snapshot', -12.75, 0.000125, '2024-02-29', '08:30:00.25', '2024-03-05 14:07:09.125', "
        + "'1969-12-31 23:59:59.999999', '2024-03-05 15:07:09+01', '{2024-12-25}')");
    var settings = new Properties();
    settings.load(new java.io.StringReader("""
        name=samples
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
        database.hostname=127.0.0.1
        database.user=postgres
        database.dbname=postgres
        plugin.name=pgoutput
        topic.prefix=shop
        heartbeat.interval.ms=1000
        skipped.operations=none
        provide.transaction.metadata=true
        database.port=""" + port));
    var queue = new LinkedBlockingQueue<SourceRecord>();
    new Thread(DebeziumEngine.create(Connect.class).using(settings).notifying(event -> queue.add(event.value())).build()).start();
    var records = new ArrayList<SourceRecord>();
    var topics = new HashSet<String>();
    for (int rows = 0; rows < 7; ) {
      var record = Objects.requireNonNull(queue.poll(2, TimeUnit.MINUTES), "Debezium sends no more events");
      var isRow = record.topic().equals("shop.public.orders");
      if (isRow || topics.add(record.topic())) {
        records.add(record);
      }
      if (isRow && ++rows == 1) {
        sql.execute("insert into orders (id, note) values (9007199254740993, 'created')");
        sql.execute("select pg_logical_emit_message(true, 'note', 'hello')");
        sql.execute("alter table orders add column gift boolean");
        sql.execute("update orders set note = 'updated', gift = true where id = 9007199254740993");
        sql.execute("delete from orders where id = 1");
        sql.execute("truncate orders");
        sql.execute("insert into orders (id, due) values (3, 'infinity')");
      }
    }
    return records;
  }
}
