# shellcheck shell=bash
# The services that make up the stack, and the settings that lead to them.
: "${state:?}" "${parts:?}" "${cargo_lambda_dir:?}" "${moto_dir:?}" "${localstack_dir:?}"

host=127.0.0.1
# LocalStack's account. The keys are made up; MinIO takes them too.
account=000000000000 access_key=test secret_key=testtesttest

# build [release]
build() {
  cargo build --workspace ${1:+--release}
  binaries=$(cargo metadata --no-deps --format-version 1 |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])')/${1:-debug}
}

# Exports NAME=VALUE here, and keeps it for `env` to print.
publish() {
  export "$1=$2"
  printf 'export %s=%q\n' "$1" "$2" >>"$state/settings"
}

start_stack() {
  local base
  base=$(python3 "$parts/ports.py" 5 ${SVC_STACK_BASE_PORT:+"$SVC_STACK_BASE_PORT"})
  localstack_port=$base dynamodb_port=$((base + 1)) lambda_port=$((base + 2))
  graph_port=$((base + 3)) minio_port=$((base + 4))

  publish_aws_settings "$1"
  [[ -n ${SVC_LOCALSTACK_URL:-} ]] || start_localstack
  start dynamodb "$moto_dir/bin/python" "$parts/dynamodb.py" "$dynamodb_port"
  start cargo-lambda "$cargo_lambda_dir/bin/cargo-lambda" lambda watch --only-lambda-apis --ignore-changes \
    --invoke-address "$host" --invoke-port "$lambda_port"
  connect_graph

  if [[ -n ${SVC_LOCALSTACK_URL:-} ]]; then
    answers "$AWS_ENDPOINT_URL/_localstack/health" || die "no LocalStack answers at $SVC_LOCALSTACK_URL"
  else
    wait_for localstack grep -q '^Ready' "$state/localstack.log"
  fi
  wait_for dynamodb listens "$dynamodb_port"
  wait_for cargo-lambda listens "$lambda_port"
  "$binaries/stack-tool" provision
  start functions "$binaries/stack-tool" run --binaries "$binaries" --lambda-url "http://$host:$lambda_port" \
    --calls "$state/aws-calls.log"
  wait_for functions grep -q '^Running' "$state/functions.log"

  publish_cargo_lambda_settings
  publish_commands
  mv "$state/settings" "$state/env"
}

publish_aws_settings() {
  local endpoint=${SVC_LOCALSTACK_URL:-http://$host:$localstack_port} service
  publish SVC_STACK "$1"
  publish SVC_STORE_ENDPOINT s3://
  publish SVC_STORE_BUCKET 'svc-{tenant_id}'
  publish SVC_STORE_BUCKET_OWNER "$account"
  # Every service is named, so that no endpoint from the user's shell or profile can win.
  for service in '' _S3 _SQS _SECRETS_MANAGER _STS _EVENTBRIDGE; do
    publish "AWS_ENDPOINT_URL$service" "${endpoint%/}"
  done
  publish AWS_ENDPOINT_URL_DYNAMODB "http://$host:$dynamodb_port"
  publish AWS_IGNORE_CONFIGURED_ENDPOINT_URLS false
  publish AWS_ACCESS_KEY_ID "$access_key"
  publish AWS_SECRET_ACCESS_KEY "$secret_key"
  publish AWS_SESSION_TOKEN ''
  publish AWS_REGION us-east-1
  publish AWS_DEFAULT_REGION us-east-1
  publish AWS_EC2_METADATA_DISABLED true
  publish NO_PROXY "$host${NO_PROXY:+,$NO_PROXY}"
}

publish_cargo_lambda_settings() {
  publish CARGO_LAMBDA_INVOKE_ADDRESS "$host"
  publish CARGO_LAMBDA_INVOKE_PORT "$lambda_port"
  publish CARGO_LAMBDA_BINARY "$cargo_lambda_dir/bin/cargo-lambda"
}

# Puts svc and cargo-lambda on the PATH, without the function binaries, whose names are common words.
publish_commands() {
  mkdir "$state/bin"
  ln -s "$binaries/svc" "$parts/bin/cargo-lambda" "$state/bin/"
  export PATH=$state/bin:$PATH
  printf 'export PATH=%q:"%s"\n' "$state/bin" "\$PATH" >>"$state/settings"
}

start_localstack() {
  # Its default server would listen on every interface, and its DynamoDB would download Java.
  start localstack env -i PATH="$PATH" HOME="$state/localstack" FILESYSTEM_ROOT="$state/localstack" \
    GATEWAY_SERVER=hypercorn GATEWAY_LISTEN="$host:$localstack_port" LOCALSTACK_HOST="$host:$localstack_port" \
    SERVICES=s3,sqs,events,secretsmanager,sts SQS_ENDPOINT_STRATEGY=path SQS_DISABLE_CLOUDWATCH_METRICS=1 \
    DNS_ADDRESS=0 DOCKER_HOST="unix://$state/no-docker" SKIP_SSL_CERT_DOWNLOAD=1 DISABLE_EVENTS=1 \
    AWS_EC2_METADATA_DISABLED=true PYTHONUNBUFFERED=1 \
    "$localstack_dir/bin/python" -m localstack.runtime.main
}

# Starts the simulator, unless the environment names a Graph other than the simulator of an earlier stack.
connect_graph() {
  local name
  if [[ -z ${SVC_GRAPH_URL:-} || $SVC_GRAPH_URL == "${SVC_STACK_SIMULATOR_URL:-}" ]]; then
    start graph-sim "$binaries/graph-sim" --port "$graph_port" --certificate --env-file "$state/graph-sim.env" \
      ${SVC_STACK_DRIVE_DIR:+--from "$SVC_STACK_DRIVE_DIR"}
    wait_for graph-sim test -e "$state/graph-sim.env"
    # shellcheck source=/dev/null
    source "$state/graph-sim.env"
    publish SVC_STACK_SIMULATOR_URL "$SVC_GRAPH_URL"
  fi
  for name in SVC_GRAPH_URL SVC_TENANT_ID SVC_CLIENT_ID; do
    [[ -n ${!name:-} ]] || die "SVC_GRAPH_URL is set, so $name must be too"
    publish "$name" "${!name}"
  done
  [[ -n ${SVC_CLIENT_SECRET:-}${SVC_CLIENT_CERTIFICATE:-} ]] ||
    die "SVC_GRAPH_URL is set, so SVC_CLIENT_CERTIFICATE or SVC_CLIENT_SECRET must be too"
  for name in SVC_CLIENT_SECRET SVC_CLIENT_CERTIFICATE SVC_LOGIN_URL SVC_GRAPH_RU_PER_MINUTE; do
    [[ -z ${!name:-} ]] || publish "$name" "${!name}"
  done
  publish SVC_ENCRYPTION_PASSPHRASE "${SVC_ENCRYPTION_PASSPHRASE:-only-for-the-local-stack}"
}

# Keeps its data in $minio_data, if that is set.
start_minio() {
  start minio env -i PATH="$PATH" HOME="$state/minio" MINIO_ROOT_USER="$access_key" MINIO_ROOT_PASSWORD="$secret_key" \
    MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off \
    minio server --address "$host:$minio_port" "${minio_data:-$state/minio/data}"
  export SVC_TEST_MINIO_URL=http://$host:$minio_port
  wait_for minio answers "$SVC_TEST_MINIO_URL/minio/health/cluster"
}
