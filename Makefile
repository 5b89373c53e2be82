.PHONY: demo test lint kafka

demo: ## Run the whole service on a simulated fleet
	tools/install build postgres
	cargo run --release --locked -- demo $(ARGS)

test: ## Run every test, against real servers
	tools/install build postgres kafka
	cargo test --locked -- --include-ignored $(ARGS)

lint: ## Check the formatting, and run the linters
	tools/install build lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run tools/install tools/kafka/run

kafka: ## Run the tests' Kafka broker on 127.0.0.1:9092
	tools/install kafka
	tools/kafka/run .cache/kafka-data 9092
