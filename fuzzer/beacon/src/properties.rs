//! All that this lane can find wrong. Each property has a canary in the tests.

use dissent_oracle::Property;

dissent_oracle::properties! {
    /// Of a state transition, a beacon node or its execution node.
    CRASH = dissent_oracle::CRASH;
    HANG = dissent_oracle::HANG;

    // The state transition.
    MISSED_RULE = Property::new("missed-rule", "misses the rule {}");
    VALID_BLOCK_REJECTED = Property::new("valid-block-rejected", "rejects a valid block: {}");
    STATE_FIELD = Property::new("state-field", "its state differs in {}");
    STATE_ROOT_VERDICT = Property::new("state-root-verdict", "its verdict on a state root differs");

    // Gossip.
    INVALID_GOSSIP_ACCEPTED = Property::new("invalid-gossip", "accepts a gossip {}");
    NOT_SNAPPY = Property::new("not-snappy", "accepts gossip that is not snappy");
    VALID_GOSSIP_REFUSED = Property::new("valid-gossip", "does not accept valid gossip: {}");
    VALID_GOSSIP_UNJUDGED = Property::timeout("valid-gossip-unjudged", "gives no verdict on valid gossip: {}");
    /// It penalises peers that may be honest.
    REJECTS_FOR_IGNORE = Property::new("rejects-for-ignore", "rejects a gossip {}");
    /// It spares peers that cannot be.
    IGNORES_FOR_REJECT = Property::new("ignores-for-reject", "ignores a gossip {}");

    // Requests.
    MALFORMED_REQUEST_ANSWERED = Property::new("malformed-request", "answers a malformed request: {}");
    REQUEST_REFUSED = Property::new("request-refused", "does not serve an honest {} request");
    MALFORMED_ANSWER = Property::new("malformed-answer", "its answer to {} is malformed");
    FOREIGN_BLOCK = Property::new("foreign-block", "its answer to {} has a block that does not belong");

    // The node's chain.
    INVALID_BLOCK_IMPORTED = Property::new("invalid-block-imported", "imports an invalid block: {}");
    VALID_BLOCK_NOT_IMPORTED = Property::timeout("valid-block-not-imported", "does not import a valid block: {}");
    FORK_CHOICE = Property::timeout("fork-choice", "its fork choice gives another head");
    HEAD_STATE = Property::new("head-state", "its head has another state");
    FINALITY_GOES_BACK = Property::new("finality-goes-back", "its finality goes back");
    FINAL_OFF_CHAIN = Property::new("finality-off-chain", "it finalises another chain");
    EARLY_FINALITY = Property::new("finality-checkpoint", "it finalises another checkpoint");
    NO_FINALITY = Property::timeout("no-finality", "does not finalise an honest chain");
    NO_RECOVERY = Property::timeout("no-recovery", "does not recover with an honest peer");
    API_ERROR = Property::new("beacon-api-error", "its API answers {} with an internal error");
}
