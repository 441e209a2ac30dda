import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;

/**
 * The fields of an event that strict mode needs, read in one streaming pass. Each processor reuses
 * one. Outputs are skipped without being decoded, and labels that are only compared become hashes.
 */
final class Event {
    enum Type { TOOL_CALL, USAGE, TURN, OTHER }

    static final JsonFactory JSON = new JsonFactory();

    Type type;
    String tenant, sessionId, id, turnId, step, callId;
    long tool, arguments, costNanos;
    boolean await, freshTurn;

    void read(byte[] json) throws IOException {
        type = null;
        tenant = "default";
        sessionId = id = turnId = step = callId = null;
        tool = arguments = costNanos = 0;
        await = false;
        freshTurn = true;
        try (JsonParser p = JSON.createParser(json)) {
            p.nextToken();
            for (String name; (name = p.nextFieldName()) != null; ) {
                if (p.nextToken() == JsonToken.VALUE_NULL) {
                    continue;
                }
                switch (name) {
                    case "type" -> type = switch (p.getText()) {
                        case "tool_call" -> Type.TOOL_CALL;
                        case "usage" -> Type.USAGE;
                        case "turn" -> Type.TURN;
                        default -> Type.OTHER;
                    };
                    case "tenant" -> tenant = p.getText();
                    case "session_id" -> sessionId = p.getText();
                    case "id" -> id = p.getText();
                    case "turn_id" -> turnId = p.getText();
                    case "step" -> step = p.getText();
                    case "call_id" -> callId = p.getText();
                    case "tool" -> tool = hashText(p);
                    case "arguments" -> arguments = hashArguments(p);
                    case "cost_usd" -> costNanos = Math.round(p.getDoubleValue() * 1e9);
                    case "await" -> await = p.getBooleanValue();
                    case "source" -> freshTurn = p.getText().equals("human") || p.getText().equals("schedule");
                    default -> p.skipChildren();
                }
            }
        }
        if (type == null || sessionId == null || step == null && (type == Type.TOOL_CALL || type == Type.USAGE)) {
            throw new IOException("a required field is missing");
        }
    }

    /** A string that holds JSON stands for that JSON. */
    private static long hashArguments(JsonParser p) throws IOException {
        if (p.currentToken() == JsonToken.VALUE_STRING) {
            try (JsonParser inner = JSON.createParser(p.getTextCharacters(), p.getTextOffset(), p.getTextLength())) {
                if (inner.nextToken() != null) {
                    long hash = hashValue(inner);
                    if (inner.nextToken() == null) {
                        return hash;
                    }
                }
            } catch (IOException notJson) {
                // It stands for itself.
            }
        }
        return hashValue(p);
    }

    /** Members are summed, so key order does not matter, and no tree is built or sorted. */
    private static long hashValue(JsonParser p) throws IOException {
        long hash = p.currentTokenId();
        switch (p.currentToken()) {
            case START_OBJECT -> {
                for (String name; (name = p.nextFieldName()) != null; ) {
                    p.nextToken();
                    hash += mix(hash(name), hashValue(p));
                }
            }
            case START_ARRAY -> {
                while (p.nextToken() != JsonToken.END_ARRAY) {
                    hash = mix(hash, hashValue(p));
                }
            }
            default -> hash = mix(hash, hashText(p));
        }
        return hash;
    }

    private static final long FNV_BASIS = 0xcbf29ce484222325L, FNV_PRIME = 0x100000001b3L;

    private static long hashText(JsonParser p) throws IOException {
        char[] text = p.getTextCharacters();
        long hash = FNV_BASIS;
        for (int i = p.getTextOffset(), end = i + p.getTextLength(); i < end; i++) {
            hash = (hash ^ text[i]) * FNV_PRIME;
        }
        return hash;
    }

    static long hash(String text) {
        long hash = FNV_BASIS;
        for (int i = 0; i < text.length(); i++) {
            hash = (hash ^ text.charAt(i)) * FNV_PRIME;
        }
        return hash;
    }

    private static long mix(long a, long b) {
        long x = (Long.rotateLeft(a, 29) ^ b) * 0x9e3779b97f4a7c15L;
        return x ^ x >>> 32;
    }
}
