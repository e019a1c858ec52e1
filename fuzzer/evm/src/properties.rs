//! What the evm lane can find wrong with a client. Each has a canary in the tests.

use dissent_oracle::Property;

dissent_oracle::properties! {
    CRASH = dissent_oracle::CRASH;
    HANG = dissent_oracle::HANG;
    DEPENDS_ON_HISTORY =
        Property::new("depends-on-history", "its answer depends on what it ran before");

    /// What an instruction leaves behind, or whether it halts for a reason other than gas.
    OPCODE = Property::new("opcode", "the result of {}");
    /// Of an instruction, or of a charge that several share.
    OPCODE_GAS = Property::new("opcode-gas", "the gas cost of {}");
    PRECOMPILE = Property::new("precompile", "the result of precompile {}");
    PRECOMPILE_GAS = Property::new("precompile-gas", "the gas cost of precompile {}");
    /// CREATE, CREATE2 and a creating transaction share nearly all their code in any client.
    CREATION = Property::new("creation", "the result of contract creation");
    RETURN_DATA = Property::new("return-data", "return data changes between calls");

    TRANSACTION_VALIDITY = Property::new("transaction-validity", "validity of a transaction: {}");
    INTRINSIC_GAS = Property::new("intrinsic-gas", "the intrinsic gas of {}");
    /// Every step costs the same, and the receipt's gas differs.
    TRANSACTION_GAS = Property::new("transaction-gas", "the gas used or refund of {}");
    TRANSACTION_RESULT = Property::new("transaction-result", "the status or result of a transaction");

    BLOCK_VALIDITY = dissent_oracle::BLOCK_VALIDITY;
    LOGS = Property::new("logs", "the logs of a block");
    REQUESTS = Property::new("requests", "the deposit or system call requests of a block");
    BLOCK_GAS = Property::new("block-gas", "the gas used of a block");
    LOGS_BLOOM = Property::new("logs-bloom", "the logs bloom");
    RECEIPTS_ROOT = Property::new("receipts-root", "the receipts root");
    BLOCK_ACCESS_LIST = Property::new("block-access-list", "the block access list");

    ACCOUNT_EXISTS = Property::new("account-exists", "whether {} exists");
    ACCOUNT_CODE = Property::new("account-code", "the code of {}");
    ACCOUNT_NONCE = Property::new("account-nonce", "the nonce of {}");
    ACCOUNT_STORAGE = Property::new("account-storage", "the storage of {}");
    ACCOUNT_BALANCE = Property::new("account-balance", "the balance of {}");
    STATE_ROOT = Property::new("state-root", "state root over the same accounts");
    STATE_TEST_ROOT = Property::new("state-test-root", "the state root of a state test");

    FORGED_BLOCK = dissent_oracle::FORGED_BLOCK;
    IMPORT_VALIDITY = Property::new("import-validity", "validity of an imported block: {}");
    STORED_BLOCK = Property::new("stored-block", "what is stored of an imported block");
    REJECTED_BLOCK_LEAKS =
        Property::new("rejected-block-leaks", "a rejected block changes the verdict on a later one");
}
