//! What can be found wrong with a node under faults. Each needs a canary in the tests.
//!
//! A beacon node is also held to the beacon lane's properties.

use dissent_oracle::Property;

dissent_oracle::properties! {
    CRASH = dissent_oracle::CRASH;
    HANG = dissent_oracle::HANG;

    // Any answer, at any time.
    FORGED_BLOCK = dissent_oracle::FORGED_BLOCK;
    VALID_BLOCK_REJECTED = Property::new("valid-block-rejected", "rejects a valid block: {}");
    ENGINE_ERROR = dissent_oracle::ENGINE_ERROR;
    ENGINE_RESULT = dissent_oracle::ENGINE_RESULT;
    LATEST_VALID_HASH = dissent_oracle::LATEST_VALID_HASH;
    FORGED_MESSAGE = dissent_oracle::FORGED_MESSAGE;
    CALL_ERROR = dissent_oracle::CALL_ERROR;
    NO_HEAD = Property::new("no-head", "shows no head block");
    UNKNOWN_HEAD = Property::new("unknown-head", "its head is no block that it was sent");
    LOST_FINALITY = Property::new("lost-finality", "loses a final block {}");

    // Stopping and starting.
    NO_RESTART = Property::new("no-restart", "does not start again: {}");
    RESTART_TIMEOUT = Property::timeout("restart-timeout", "does not start again in time");
    UNCLEAN_STOP = Property::new("unclean-stop", "does not stop cleanly");
    STOP_TIMEOUT = Property::timeout("stop-timeout", "does not stop in time");
    LOST_STATE = Property::new("lost-state", "loses its state in a clean stop, and turns to snap sync");

    // Reaching the head.
    HEAD_AFTER_FAULTS = Property::timeout("head-after-faults", "does not reach the head after faults");
    HEAD_AFTER_STOP = Property::timeout("head-after-stop", "does not reach the head after a clean stop");
    CHAIN_NOT_TAKEN = Property::timeout("chain-not-taken", "does not take a valid chain");
    NO_SYNC = Property::timeout("no-sync", "does not sync a valid chain");

    // Two nodes of one client.
    TWIN_AFTER_FAULTS = Property::new("twin-after-faults", "the {} differs from its undisturbed twin after faults");
    TWIN_AFTER_STOP = Property::new("twin-after-stop", "the {} differs from its undisturbed twin after a clean stop");
    DELIVERY_MATTERS = Property::new("delivery-matters", "the {} differs from a node that was handed the chain that it synced");
    ORDER_MATTERS = Property::new("order-matters", "the order of independent transactions changes its state");
    INDEX_LAGS = Property::timeout("index-lags", "its transaction index does not catch up with its twin's");

    // The history check.
    READ_BY_HASH = Property::new("read-by-hash", "a read by hash shows another block");
    UNEXPLAINED_READ = Property::new("unexplained-read", "no block that it held explains a read");
    READ_GOES_BACK = Property::new("read-goes-back", "a read goes back on an earlier one, with no reorg between");

    // A scenario's own.
    EXPECTATION = Property::timeout("expectation", "does not meet an expectation");
    /// A slower node may only not have got there before the next step.
    WAYPOINT = Property::timeout("waypoint", "does not reach a waypoint");
}
