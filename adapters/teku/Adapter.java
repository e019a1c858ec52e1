// Teku's state transition, behind the protocol in docs/beacon.md.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.common.base.Ascii;
import com.google.common.base.Throwables;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.tuweni.bytes.Bytes;
import tech.pegasys.teku.bls.BLSSignatureVerifier;
import tech.pegasys.teku.spec.Spec;
import tech.pegasys.teku.spec.SpecFactory;
import tech.pegasys.teku.spec.cache.IndexedAttestationCache;
import tech.pegasys.teku.spec.config.SpecConfigLoader;
import tech.pegasys.teku.spec.datastructures.blocks.SignedBeaconBlock;
import tech.pegasys.teku.spec.datastructures.state.beaconstate.BeaconState;
import tech.pegasys.teku.spec.logic.common.statetransition.exceptions.EpochProcessingException;
import tech.pegasys.teku.spec.logic.common.statetransition.exceptions.SlotProcessingException;
import tech.pegasys.teku.spec.logic.common.statetransition.exceptions.StateTransitionException;
import tech.pegasys.teku.spec.logic.versions.bellatrix.block.OptimisticExecutionPayloadExecutor;

final class Adapter {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final int MAX_REASON_LENGTH = 200;
  private static final String WRONG_STATE_ROOT = "Block state root does NOT match";
  private static final Optional<OptimisticExecutionPayloadExecutor> ASSUME_VALID_PAYLOAD =
      Optional.of((header, payload) -> true);

  public static void main(String[] arguments) throws IOException, StateTransitionException {
    PrintStream answers = System.out;
    // A library that prints would corrupt the answers.
    System.setOut(System.err);
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      answers.println(JSON.writeValueAsString(Map.of("answer", run(JSON.readTree(line)))));
    }
  }

  /** Each block runs on the state after the last valid one. */
  private static ArrayNode run(JsonNode chain) throws StateTransitionException {
    // Teku's caches belong to a spec or a state, so a request that has its own shares none.
    Spec spec = loadSpec(chain.get("config"));
    BeaconState state = spec.deserializeBeaconState(fromHex(chain.get("state")));
    ArrayNode verdicts = JSON.createArrayNode();
    for (JsonNode block : chain.get("blocks")) {
      ObjectNode verdict = verdicts.addObject();
      Bytes ssz = fromHex(block.get("ssz"));
      try {
        state = importBlock(spec, state, spec.deserializeSignedBeaconBlock(ssz));
        verdict.putNull("rejected").set("state", fieldRoots(state));
      } catch (Exception error) {
        verdict.put("rejected", reason(error));
        if (reason(error).contains(WRONG_STATE_ROOT)) {
          stateIfOnlyRootIsWrong(spec, state, spec.deserializeSignedBeaconBlock(ssz))
              .ifPresent(after -> verdict.set("state", fieldRoots(after)));
        }
      }
    }
    return verdicts;
  }

  private static Spec loadSpec(JsonNode config) {
    Map<String, Object> overrides = new HashMap<>();
    config.properties().forEach(entry -> overrides.put(entry.getKey(), entry.getValue().asText()));
    return SpecFactory.create(SpecConfigLoader.loadConfig("minimal", builder -> {}, overrides));
  }

  /** As a node does it, which verifies the signatures in one batch after the state root. */
  private static BeaconState importBlock(Spec spec, BeaconState parent, SignedBeaconBlock block)
      throws SlotProcessingException, EpochProcessingException, StateTransitionException {
    BeaconState atSlot = spec.processSlots(parent, block.getSlot());
    return spec.getBlockProcessor(block.getSlot())
        .processAndValidateBlock(block, atSlot, IndexedAttestationCache.NOOP, ASSUME_VALID_PAYLOAD);
  }

  /** Teku cannot skip the state root, but checks it last if signatures are not batched. */
  private static Optional<BeaconState> stateIfOnlyRootIsWrong(
      Spec spec, BeaconState parent, SignedBeaconBlock block) throws StateTransitionException {
    try {
      spec.processBlock(parent, block, BLSSignatureVerifier.SIMPLE, ASSUME_VALID_PAYLOAD);
    } catch (StateTransitionException | RuntimeException error) {
      if (reason(error).contains(WRONG_STATE_ROOT)) {
        return Optional.of(spec.replayValidatedBlock(parent, block));
      }
    }
    return Optional.empty();
  }

  /** Teku names the fields as the specification does. */
  private static ObjectNode fieldRoots(BeaconState state) {
    ObjectNode roots = JSON.createObjectNode();
    List<String> names = state.getBeaconStateSchema().getFieldNames();
    for (int index = 0; index < names.size(); index++) {
      roots.put(names.get(index), state.get(index).hashTreeRoot().toHexString());
    }
    return roots;
  }

  /** Some messages go on to print the whole block. */
  private static String reason(Exception error) {
    Throwable cause = Throwables.getRootCause(error);
    String text = cause.getClass().getSimpleName() + ": " + cause.getMessage();
    return Ascii.truncate(text.lines().findFirst().orElseThrow(), MAX_REASON_LENGTH, "...");
  }

  private static Bytes fromHex(JsonNode text) {
    return Bytes.fromHexString(text.asText());
  }
}
