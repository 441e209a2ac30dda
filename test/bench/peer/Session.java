import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Strict mode and the step and cost caps, for one session at a time. It knows one agent whose steps
 * arrive in order, which is all that the workload has.
 *
 * <p>The encoded state is a 24-byte head, 8 bytes for each remembered id and 17 for each tool.
 */
final class Session {
    enum Action { NONE, ALLOW, OBSERVE, BLOCK, STOP }

    enum Reason { NONE, DOOM_LOOP, MAX_STEPS, MAX_COST }

    private static final int OBSERVE_AT = 2, BLOCK_AT = 3, STOP_AT = 6;
    private static final int MAX_STEPS = 250;
    private static final long MAX_COST_NANOS = 50_000_000_000L;
    private static final int KEEP_IDS = 64, KEEP_TOOLS = 32;
    private static final Reason[] REASONS = Reason.values();

    private long costNanos, step;
    private int turnSteps, stepsAfterStop, idCount, toolCount;
    private boolean toldToStop;
    private Reason stopped;
    private final long[] ids = new long[KEEP_IDS], tools = new long[KEEP_TOOLS], calls = new long[KEEP_TOOLS];
    private final byte[] streaks = new byte[KEEP_TOOLS];

    /** The verdict on the latest event. */
    Action action;
    Reason reason;

    /** Returns false for a repeat of one of the last 64 ids, which changes nothing. */
    boolean fold(Event e) {
        action = e.await ? Action.ALLOW : Action.NONE;
        reason = Reason.NONE;
        if (e.id != null && !remember(Event.hash(e.id))) {
            return false;
        }
        boolean newStep = false;
        if (e.type == Event.Type.TURN) {
            turn(e.freshTurn);
        } else if (e.type != Event.Type.OTHER) {
            newStep = beginStep(Event.hash(e.step));
            costNanos += e.costNanos;
        }
        if (stopped != Reason.NONE) {
            stopAgain(e, newStep);
        } else if (costNanos >= MAX_COST_NANOS) {
            stop(Reason.MAX_COST);
        } else if (turnSteps >= MAX_STEPS) {
            stop(Reason.MAX_STEPS);
        } else if (e.type == Event.Type.TOOL_CALL && e.arguments != 0) {
            judge(streak(e.tool, e.arguments));
        }
        return true;
    }

    private boolean remember(long id) {
        for (int i = 0; i < idCount; i++) {
            if (ids[i] == id) {
                return false;
            }
        }
        if (idCount == KEEP_IDS) {
            System.arraycopy(ids, 1, ids, 0, --idCount);
        }
        ids[idCount++] = id;
        return true;
    }

    private void turn(boolean fresh) {
        step = 0;
        if (fresh) {
            turnSteps = 0;
            stopped = stopped == Reason.MAX_COST ? stopped : Reason.NONE;
        }
    }

    private boolean beginStep(long label) {
        if (label == step) {
            return false;
        }
        step = label;
        turnSteps++;
        toldToStop = false;
        return true;
    }

    private int streak(long tool, long call) {
        int i = 0;
        while (i < toolCount && tools[i] != tool) {
            i++;
        }
        if (i == toolCount) {
            i = toolCount < KEEP_TOOLS ? toolCount++ : Math.floorMod(tool, KEEP_TOOLS);
            tools[i] = tool;
            calls[i] = 0;
        }
        streaks[i] = (byte) (calls[i] == call ? Math.min(streaks[i] + 1, STOP_AT) : 1);
        calls[i] = call;
        return streaks[i];
    }

    private void judge(int streak) {
        if (streak >= STOP_AT) {
            stop(Reason.DOOM_LOOP);
        } else if (streak >= OBSERVE_AT) {
            action = streak >= BLOCK_AT ? Action.BLOCK : Action.OBSERVE;
            reason = Reason.DOOM_LOOP;
        }
    }

    private void stop(Reason why) {
        stopped = reason = why;
        action = Action.STOP;
        stepsAfterStop = 0;
        toldToStop = true;
    }

    /** Each further step or turn is told once, but the first step may be the final response. */
    private void stopAgain(Event e, boolean newStep) {
        if (newStep) {
            stepsAfterStop = Math.min(stepsAfterStop + 1, 2);
        }
        boolean due = switch (e.type) {
            case TURN -> true;
            case TOOL_CALL -> e.await || !toldToStop;
            case USAGE -> (e.await || newStep) && stepsAfterStop != 1;
            case OTHER -> e.await;
        };
        if (due) {
            action = Action.STOP;
            reason = stopped;
            toldToStop = true;
        }
    }

    /** Null is a new session. */
    void decode(byte[] state) {
        ByteBuffer b = ByteBuffer.wrap(state == null ? new byte[24] : state).order(ByteOrder.LITTLE_ENDIAN);
        costNanos = b.getLong();
        step = b.getLong();
        turnSteps = b.getShort();
        b.get(); // the format's version
        stepsAfterStop = b.get();
        toldToStop = b.get() != 0;
        stopped = REASONS[b.get()];
        idCount = b.get();
        toolCount = b.get();
        b.asLongBuffer().get(ids, 0, idCount).get(tools, 0, toolCount).get(calls, 0, toolCount);
        b.get(b.limit() - toolCount, streaks, 0, toolCount);
    }

    byte[] encode() {
        ByteBuffer b = ByteBuffer.allocate(24 + 8 * idCount + 17 * toolCount).order(ByteOrder.LITTLE_ENDIAN);
        b.putLong(costNanos).putLong(step).putShort((short) turnSteps).put((byte) 1).put((byte) stepsAfterStop)
            .put((byte) (toldToStop ? 1 : 0)).put((byte) stopped.ordinal()).put((byte) idCount).put((byte) toolCount);
        b.asLongBuffer().put(ids, 0, idCount).put(tools, 0, toolCount).put(calls, 0, toolCount);
        return b.put(b.limit() - toolCount, streaks, 0, toolCount).array();
    }
}
