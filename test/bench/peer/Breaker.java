import com.fasterxml.jackson.core.JsonGenerator;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Locale;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BooleanSupplier;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Folds each event into its session. Commands go out at once, and do not wait for the store's cache. */
final class Breaker implements Processor<byte[], byte[], byte[], byte[]> {
    static final String STORE = "sessions";

    private final Event event = new Event();
    private final Session session = new Session();
    private final LongAdder folded;
    private final BooleanSupplier commitWanted;
    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<Bytes, byte[]> store;

    Breaker(LongAdder folded, BooleanSupplier commitWanted) {
        this.folded = folded;
        this.commitWanted = commitWanted;
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        store = context.getStateStore(STORE);
        context.schedule(Duration.ofMillis(250), PunctuationType.WALL_CLOCK_TIME, now -> {
            if (commitWanted.getAsBoolean()) {
                context.commit();
            }
        });
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        try {
            event.read(record.value());
            Bytes key = Bytes.wrap((event.tenant + '\n' + event.sessionId).getBytes(StandardCharsets.UTF_8));
            session.decode(store.get(key));
            if (session.fold(event)) {
                store.put(key, session.encode());
            }
            if (session.action != Session.Action.NONE) {
                context.forward(record.withValue(command()));
            }
            folded.increment();
        } catch (IOException e) {
            throw new UncheckedIOException(e); // the workload has no bad events, so this is the benchmark's fault
        }
    }

    private byte[] command() throws IOException {
        var bytes = new ByteArrayOutputStream(256);
        try (JsonGenerator out = Event.JSON.createGenerator(bytes)) {
            out.writeStartObject();
            out.writeStringField("kind", "command");
            out.writeStringField("action", session.action.name().toLowerCase(Locale.ROOT));
            if (session.reason != Session.Reason.NONE) {
                out.writeStringField("reason", session.reason.name().toLowerCase(Locale.ROOT));
            }
            out.writeStringField("tenant", event.tenant);
            out.writeStringField("session_id", event.sessionId);
            out.writeStringField("turn_id", event.turnId);
            out.writeStringField("step", event.step);
            out.writeStringField("call_id", event.callId);
            out.writeStringField("event_id", event.id);
            out.writeEndObject();
        }
        return bytes.toByteArray();
    }
}
