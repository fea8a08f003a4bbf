import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Conversion;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;

/** Avro data from JSON. Decimals and times are given as text, which Avro's own conversions store. */
final class AvroData {
    private AvroData() {}

    static Object of(Schema type, JsonNode value) throws IOException {
        if (value == null || value.isNull()) {
            return null;
        }
        Object logical = type.getLogicalType() != null && value.isTextual() ? logical(type, value.asText()) : null;
        return logical != null ? logical : switch (type.getType()) {
            case BOOLEAN -> value.asBoolean();
            case INT -> value.asInt();
            case LONG -> value.asLong();
            case FLOAT -> Float.valueOf(value.asText());
            case DOUBLE -> Double.valueOf(value.asText());
            case NULL, STRING -> value.asText();
            case BYTES -> ByteBuffer.wrap(value.binaryValue());
            case FIXED -> new GenericData.Fixed(type, value.binaryValue());
            case ENUM -> new GenericData.EnumSymbol(type, value.asText());
            case UNION -> of(type.getTypes().stream().filter(it -> !it.isNullable()).findFirst().orElseThrow(), value);
            case ARRAY -> {
                List<Object> items = new ArrayList<>();
                for (JsonNode item : value) {
                    items.add(of(type.getElementType(), item));
                }
                yield items;
            }
            case MAP -> {
                Map<String, Object> entries = new LinkedHashMap<>();
                for (var entry : value.properties()) {
                    entries.put(entry.getKey(), of(type.getValueType(), entry.getValue()));
                }
                yield entries;
            }
            case RECORD -> {
                var record = new GenericData.Record(type);
                for (var field : type.getFields()) {
                    record.put(field.pos(), of(field.schema(), value.get(field.name())));
                }
                yield record;
            }
        };
    }

    private static Object logical(Schema type, String text) {
        return switch (type.getLogicalType().getName()) {
            case "decimal" -> stored(type, new Conversions.DecimalConversion(), new BigDecimal(text));
            case "date" -> stored(type, new TimeConversions.DateConversion(), LocalDate.parse(text));
            case "time-millis" -> stored(type, new TimeConversions.TimeMillisConversion(), LocalTime.parse(text));
            case "time-micros" -> stored(type, new TimeConversions.TimeMicrosConversion(), LocalTime.parse(text));
            case "timestamp-millis" -> stored(type, new TimeConversions.TimestampMillisConversion(), Instant.parse(text));
            case "timestamp-micros" -> stored(type, new TimeConversions.TimestampMicrosConversion(), Instant.parse(text));
            case "local-timestamp-millis" ->
                stored(type, new TimeConversions.LocalTimestampMillisConversion(), LocalDateTime.parse(text));
            case "local-timestamp-micros" ->
                stored(type, new TimeConversions.LocalTimestampMicrosConversion(), LocalDateTime.parse(text));
            default -> null;
        };
    }

    private static <T> Object stored(Schema type, Conversion<T> conversion, T value) {
        return Conversions.convertToRawType(value, type, type.getLogicalType(), conversion);
    }
}
