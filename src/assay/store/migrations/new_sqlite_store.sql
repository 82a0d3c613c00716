-- Written by scripts/new_store.py from the migrations.
CREATE TABLE assay_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT assay_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "assay_version" VALUES('0003');
CREATE TABLE baseline (
	serial INTEGER NOT NULL,
	workspace TEXT NOT NULL,
	change_id TEXT NOT NULL,
	change_key TEXT NOT NULL,
	PRIMARY KEY (serial),
	FOREIGN KEY(change_key) REFERENCES changes ("key"),
	UNIQUE (workspace, change_id)
);
CREATE TABLE batched_calls (
	call_id TEXT NOT NULL,
	batch_id TEXT NOT NULL,
	line INTEGER NOT NULL,
	fate TEXT,
	text TEXT,
	status INTEGER,
	PRIMARY KEY (call_id),
	FOREIGN KEY(call_id) REFERENCES calls (id),
	FOREIGN KEY(batch_id) REFERENCES provider_batches (id)
);
CREATE TABLE blobs (
	hash TEXT NOT NULL,
	text TEXT NOT NULL, parts TEXT,
	PRIMARY KEY (hash)
);
CREATE TABLE calls (
	id TEXT NOT NULL,
	"key" TEXT NOT NULL,
	attempt INTEGER NOT NULL,
	state TEXT NOT NULL,
	owner_id TEXT NOT NULL,
	run_id TEXT,
	root_id TEXT,
	step TEXT NOT NULL,
	model TEXT NOT NULL,
	wire TEXT NOT NULL,
	endpoint TEXT NOT NULL,
	api_version TEXT,
	request TEXT NOT NULL,
	hints TEXT NOT NULL,
	response TEXT,
	error TEXT,
	input_tokens INTEGER,
	cached_tokens INTEGER,
	output_tokens INTEGER,
	worst_case BIGINT,
	cost BIGINT,
	sent_at FLOAT NOT NULL,
	ended_at FLOAT, discount BIGINT,
	PRIMARY KEY (id)
);
CREATE TABLE changes (
	serial INTEGER NOT NULL,
	"key" TEXT NOT NULL,
	workspace TEXT NOT NULL,
	id TEXT NOT NULL,
	run_id TEXT,
	body TEXT NOT NULL,
	made_at FLOAT NOT NULL,
	PRIMARY KEY (serial),
	FOREIGN KEY(run_id) REFERENCES runs (id),
	UNIQUE ("key")
);
CREATE TABLE configs (
	hash TEXT NOT NULL,
	settings_hash TEXT NOT NULL,
	workflow TEXT NOT NULL,
	reference TEXT NOT NULL,
	settings TEXT NOT NULL,
	snapshot TEXT,
	PRIMARY KEY (hash)
);
CREATE TABLE decisions (
	run_id TEXT NOT NULL,
	decision TEXT NOT NULL,
	made_at FLOAT NOT NULL,
	PRIMARY KEY (run_id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
CREATE TABLE embeddings (
	"key" TEXT NOT NULL,
	vector BLOB NOT NULL,
	PRIMARY KEY ("key")
);
CREATE TABLE essays (
	version INTEGER NOT NULL,
	id TEXT NOT NULL,
	source TEXT NOT NULL,
	title TEXT NOT NULL,
	blocks TEXT NOT NULL,
	baseline TEXT NOT NULL,
	origin TEXT NOT NULL,
	feed TEXT,
	dropped BOOLEAN NOT NULL,
	added_at FLOAT NOT NULL,
	PRIMARY KEY (version)
);
CREATE TABLE exchanges (
	id TEXT NOT NULL,
	run_id TEXT NOT NULL,
	root_id TEXT NOT NULL,
	position INTEGER NOT NULL,
	ending INTEGER NOT NULL,
	lane TEXT NOT NULL,
	step TEXT NOT NULL,
	"key" TEXT NOT NULL,
	call_id TEXT NOT NULL,
	outcome TEXT NOT NULL,
	detail TEXT,
	PRIMARY KEY (id),
	FOREIGN KEY(call_id) REFERENCES calls (id),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
CREATE TABLE forks (
	id TEXT NOT NULL,
	exchange_id TEXT NOT NULL,
	variant TEXT NOT NULL,
	overrides TEXT NOT NULL,
	dropped TEXT NOT NULL,
	sample INTEGER NOT NULL,
	call_id TEXT NOT NULL,
	outcome TEXT NOT NULL,
	detail TEXT,
	created_at FLOAT NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(call_id) REFERENCES calls (id),
	FOREIGN KEY(exchange_id) REFERENCES exchanges (id)
);
CREATE TABLE judgments (
	serial INTEGER NOT NULL,
	run_id TEXT NOT NULL,
	essay_id TEXT NOT NULL,
	prefix_label TEXT NOT NULL,
	prefix_hash TEXT NOT NULL,
	dimension TEXT NOT NULL,
	rubric_hash TEXT NOT NULL,
	judge TEXT NOT NULL,
	first_source TEXT NOT NULL,
	first_replicate INTEGER NOT NULL,
	first_text_hash TEXT NOT NULL,
	second_source TEXT NOT NULL,
	second_replicate INTEGER NOT NULL,
	second_text_hash TEXT NOT NULL,
	outcome TEXT NOT NULL,
	preference_label TEXT,
	margin FLOAT,
	reasoning TEXT NOT NULL,
	PRIMARY KEY (serial),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
CREATE TABLE observations (
	root_id TEXT NOT NULL,
	step TEXT NOT NULL,
	position INTEGER NOT NULL,
	ending INTEGER NOT NULL,
	lane TEXT NOT NULL,
	value TEXT,
	PRIMARY KEY (root_id, step),
	FOREIGN KEY(root_id) REFERENCES runs (id)
);
CREATE TABLE owners (
	id TEXT NOT NULL,
	machine TEXT NOT NULL,
	pid INTEGER NOT NULL,
	process_start FLOAT NOT NULL,
	heartbeat FLOAT NOT NULL,
	ended BOOLEAN NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE provider_batches (
	id TEXT NOT NULL,
	provider_id TEXT,
	size INTEGER NOT NULL,
	submitted_at FLOAT NOT NULL,
	ended_at FLOAT,
	PRIMARY KEY (id)
);
CREATE TABLE runs (
	id TEXT NOT NULL,
	"key" TEXT NOT NULL,
	attempt INTEGER NOT NULL,
	root_id TEXT NOT NULL,
	parent_id TEXT,
	config_hash TEXT NOT NULL,
	input TEXT NOT NULL,
	replicate INTEGER NOT NULL,
	task TEXT,
	subject TEXT NOT NULL,
	origin TEXT NOT NULL,
	label TEXT NOT NULL,
	source_id TEXT,
	workspace TEXT,
	staged BOOLEAN NOT NULL,
	branch_exchange_id TEXT,
	branch_call_id TEXT,
	status TEXT NOT NULL,
	owner_id TEXT NOT NULL,
	executions INTEGER NOT NULL,
	handled_failures TEXT,
	output TEXT,
	outcome TEXT,
	error TEXT,
	flaws INTEGER,
	trace_hash TEXT,
	full_cost BIGINT,
	forecast_cost BIGINT,
	created_at FLOAT NOT NULL,
	ended_at FLOAT,
	PRIMARY KEY (id),
	FOREIGN KEY(config_hash) REFERENCES configs (hash)
);
CREATE TABLE snapshots (
	id TEXT NOT NULL,
	change_serials TEXT NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE texts (
	serial INTEGER NOT NULL,
	run_id TEXT NOT NULL,
	essay_id TEXT NOT NULL,
	prefix_label TEXT NOT NULL,
	prefix_hash TEXT NOT NULL,
	source_id TEXT NOT NULL,
	replicate INTEGER NOT NULL,
	request_hash TEXT NOT NULL,
	text TEXT NOT NULL,
	outcome TEXT NOT NULL,
	detail TEXT,
	PRIMARY KEY (serial),
	FOREIGN KEY(run_id) REFERENCES runs (id),
	UNIQUE (run_id)
);
CREATE TABLE variant_names (
	serial INTEGER NOT NULL,
	source_id TEXT NOT NULL,
	name TEXT NOT NULL,
	is_baseline BOOLEAN NOT NULL,
	PRIMARY KEY (serial)
);
CREATE TABLE workspaces (
	name TEXT NOT NULL,
	PRIMARY KEY (name)
);
CREATE UNIQUE INDEX calls_once ON calls ("key", attempt) WHERE state IN ('in_flight', 'answered');
CREATE INDEX ix_calls_key ON calls ("key");
CREATE INDEX ix_calls_root_id ON calls (root_id);
CREATE INDEX ix_calls_run_id ON calls (run_id);
CREATE INDEX ix_configs_settings_hash ON configs (settings_hash);
CREATE INDEX ix_essays_id ON essays (id);
CREATE INDEX ix_runs_config_hash ON runs (config_hash);
CREATE INDEX ix_runs_created_at ON runs (created_at);
CREATE INDEX ix_runs_key ON runs ("key");
CREATE INDEX ix_runs_parent_id ON runs (parent_id);
CREATE INDEX ix_runs_root_id ON runs (root_id);
CREATE INDEX ix_changes_run_id ON changes (run_id);
CREATE INDEX ix_exchanges_root_id ON exchanges (root_id);
CREATE INDEX ix_exchanges_run_id ON exchanges (run_id);
CREATE INDEX ix_judgments_essay_id ON judgments (essay_id);
CREATE INDEX ix_judgments_run_id ON judgments (run_id);
CREATE INDEX ix_texts_essay_id ON texts (essay_id);
CREATE INDEX ix_forks_exchange_id ON forks (exchange_id);
CREATE INDEX ix_batched_calls_batch_id ON batched_calls (batch_id);
