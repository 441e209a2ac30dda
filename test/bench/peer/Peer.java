import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.LongAdder;
import javax.management.ObjectName;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.WriteBufferManager;

/**
 * doomstop's strict mode on Kafka Streams. One JVM runs one instance after another, so that code
 * compiled during warm-up serves the timed runs. It answers each line of its input with a number:
 *
 * <pre>
 * start INPUT OUTPUT [SETTING=VALUE]...   starts an instance
 * count                                   events folded by it
 * commit                                  commits without waiting for the interval
 * close                                   ends it, and returns freed memory to the system
 * </pre>
 */
public final class Peer {
    private final LongAdder folded = new LongAdder();
    private volatile boolean commitWanted;
    private KafkaStreams streams;

    public static void main(String[] args) throws Exception {
        Peer peer = new Peer();
        var in = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split("\t");
                switch (words[0]) {
                    case "start" -> peer.start(words);
                    case "count" -> { }
                    case "commit" -> peer.commitWanted = true;
                    case "close" -> peer.close();
                    default -> throw new IllegalArgumentException(line);
                }
                System.out.println(peer.folded.sum());
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(1); // stream threads would keep the JVM alive
    }

    private void start(String[] words) {
        folded.reset();
        commitWanted = false;
        Topology topology = new Topology()
            .addSource("events", Serdes.ByteArray().deserializer(), Serdes.ByteArray().deserializer(), words[1])
            .addProcessor("breaker", () -> new Breaker(folded, () -> commitWanted), "events")
            .addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(Breaker.STORE), Serdes.Bytes(), Serdes.ByteArray())
                .withCachingEnabled().withLoggingEnabled(Map.of()), "breaker")
            .addSink("commands", words[2], Serdes.ByteArray().serializer(), Serdes.ByteArray().serializer(), "breaker");
        Properties settings = new Properties();
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.AT_LEAST_ONCE);
        settings.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, BoundedRocksDB.class);
        for (int i = 3; i < words.length; i++) {
            String[] setting = words[i].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        streams = new KafkaStreams(topology, settings);
        streams.setUncaughtExceptionHandler(e -> {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();
    }

    private void close() throws Exception {
        streams.close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
        streams = null;
        // What one run leaves behind must not count toward the next one's peak.
        System.gc();
        ManagementFactory.getPlatformMBeanServer().invoke(new ObjectName("com.sun.management:type=DiagnosticCommand"), "systemTrimNativeHeap", null, null);
    }

    /** All stores share 64 MiB of block cache and memtables, where each would by default take up to 98. */
    public static final class BoundedRocksDB implements RocksDBConfigSetter {
        private static final Cache CACHE = new LRUCache(64 << 20, -1, false, 0.1);
        private static final WriteBufferManager WRITE_BUFFERS = new WriteBufferManager(32 << 20, CACHE);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            var table = (BlockBasedTableConfig) options.tableFormatConfig();
            table.setBlockCache(CACHE).setCacheIndexAndFilterBlocks(true).setCacheIndexAndFilterBlocksWithHighPriority(true)
                .setPinTopLevelIndexAndFilter(true);
            options.setWriteBufferManager(WRITE_BUFFERS).setTableFormatConfig(table);
        }

        @Override
        public void close(String store, Options options) {
            // The cache outlives every store.
        }
    }
}
