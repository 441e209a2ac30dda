import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses the topic settings that Amazon MSK Serverless does not let its users set. */
public class ManagedPolicy implements CreateTopicPolicy {
  private static final List<String> FORBIDDEN =
      List.of("unclean.leader.election.enable", "min.insync.replicas", "min.compaction.lag.ms", "segment.ms");

  @Override
  public void validate(RequestMetadata request) {
    if (!request.topic().startsWith("__") && FORBIDDEN.stream().anyMatch(request.configs()::containsKey)) {
      throw new PolicyViolationException("This configuration cannot be set.");
    }
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
