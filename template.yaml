AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: svc, which backs up OneDrive, SharePoint and Exchange Online to S3

# docs/deploying.md explains the figures. Buckets and tenants' secrets are not part of the stack, so they outlive it.
Parameters:
  BucketPrefix:
    Description: A tenant's bucket is named this, followed by the tenant id
    Type: String
    Default: svc-
    AllowedPattern: "[a-z0-9][a-z0-9-]{0,26}"
  BucketPattern:
    Description: What follows the prefix in the names of the buckets that the roles reach. The default is a tenant id and any suffix
    Type: String
    Default: "????????-????-????-????-????????????*"
    AllowedPattern: "[a-z0-9.?*-]{1,63}"
  AllowErase:
    Description: Whether a message may purge, delete, or prune more than the tenant's registered policy does
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
  AllowRestoreToOthers:
    Description: Whether a message may restore the files or mail of one user or site to another
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
  AllowRestoreToOtherTenants:
    Description: Whether a message may restore the backups of one registered tenant into another
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
  MaxRetentionDays:
    Description: The longest Object Lock that the functions may set. A lock outlasts its retention by up to 31 days
    Type: String
    Default: "400"
    AllowedPattern: "0|[1-9][0-9]{0,4}"
  BackupSchedule: {Description: When every registered tenant is backed up (UTC); never if empty, Type: String,
    Default: "cron(0 2 * * ? *)"}
  Architecture: {Description: What the functions were built for, Type: String, Default: x86_64, AllowedValues: [x86_64, arm64]}
  ObjectLock: {Description: Create buckets with Object Lock, Type: String, Default: "false", AllowedValues: ["false", "true"]}
  GraphUnitsPerMinute: {Description: Each tenant's Graph budget, Type: Number, Default: 1250, MinValue: 0}
  GraphUrl: {Type: String, Default: "https://graph.microsoft.com/v1.0"}
  LoginUrl: {Type: String, Default: "https://login.microsoftonline.com"}
  TransferMemory: {Description: In MB, Type: Number, Default: 1024, MinValue: 512, MaxValue: 10240}
  # Five mappings of two, the least that Lambda takes, fit the ten concurrent executions of a new account.
  TransferConcurrency: {Description: Most transfers at once, Type: Number, Default: 2, MinValue: 2, MaxValue: 1000}
  JobConcurrency: {Description: The same for each other function, Type: Number, Default: 2, MinValue: 2, MaxValue: 1000}
  AlarmEmail:
    Description: An address that hears of every alarm; empty if you subscribe to the topic yourself
    Type: String
    AllowedPattern: "([^@ ]+@[^@ ]+)?"
  ScheduleSilenceHours: {Description: How long the schedule may go without a run, Type: Number, Default: 26, MinValue: 2, MaxValue: 168}

Conditions:
  HasBackupSchedule: !Not [!Equals [!Ref BackupSchedule, ""]]
  MayErase: !Equals [!Ref AllowErase, "true"]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Timeout: 300
    MemorySize: 512
    # Every function continues long work by sending itself a message, which Lambda would stop after 16 rounds.
    RecursiveLoop: Allow
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        SVC_STACK: !Ref AWS::StackName
        SVC_STORE_BUCKET: !Sub "${BucketPrefix}{tenant_id}"
        SVC_STORE_BUCKET_OWNER: !Ref AWS::AccountId
        SVC_STORE_OBJECT_LOCK: !Ref ObjectLock
        SVC_GRAPH_RU_PER_MINUTE: !Ref GraphUnitsPerMinute
        SVC_GRAPH_URL: !Ref GraphUrl
        SVC_LOGIN_URL: !Ref LoginUrl
        SVC_ALLOW_ERASE: !Ref AllowErase
        SVC_ALLOW_RESTORE_TO_OTHERS: !Ref AllowRestoreToOthers
        SVC_ALLOW_RESTORE_TO_OTHER_TENANTS: !Ref AllowRestoreToOtherTenants
        SVC_MAX_RETENTION_DAYS: !Ref MaxRetentionDays

Resources:
  Ledger:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Sub ${AWS::StackName}-ledger
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {LogGroupName: !Sub "/svc/${AWS::StackName}", RetentionInDays: 30}
  PublishedSettings:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/settings
      Description: The functions' settings, for the command line to find. Nothing in it is secret
      SecretString: !Sub >-
        {"store_bucket":"${BucketPrefix}{tenant_id}","store_bucket_owner":"${AWS::AccountId}",
        "store_object_lock":"${ObjectLock}","graph_ru_per_minute":"${GraphUnitsPerMinute}",
        "graph_url":"${GraphUrl}","login_url":"${LoginUrl}",
        "limits":{"buckets":"${BucketPrefix}${BucketPattern}","max_retention_days":${MaxRetentionDays}}}

  PlanFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-plan
      Description: Takes the owner's lock and turns what changed into work items
      CodeUri: target/lambda/plan/bootstrap.zip
      Role: !GetAtt PlanRole.Arn
      Events:
        Queue:
          Type: SQS
          Properties: {Queue: !GetAtt PlanQueue.Arn, BatchSize: 1, FunctionResponseTypes: [ReportBatchItemFailures],
            ScalingConfig: {MaximumConcurrency: !Ref JobConcurrency}}
  PlanQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-plan
      VisibilityTimeout: 1800
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt PlanDeadQueue.Arn, maxReceiveCount: 5}
  PlanDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-plan-dead", MessageRetentionPeriod: 1209600}
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref JobPolicy, !Ref BackupPolicy, !Ref SnapshotPolicy, !Ref ProvisionPolicy]
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt PlanQueue.Arn
              - Effect: Allow
                Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                Resource: [!GetAtt PlanQueue.Arn, !GetAtt TransferQueue.Arn, !GetAtt CommitQueue.Arn,
                  !GetAtt RestoreQueue.Arn, !GetAtt MaintainQueue.Arn]
              # To find the tenants. It cannot be limited to some secrets, and shows no value.
              - {Effect: Allow, Action: "secretsmanager:ListSecrets", Resource: "*"}

  TransferFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-transfer
      Description: Downloads, encrypts and stores files and mail
      CodeUri: target/lambda/transfer/bootstrap.zip
      Role: !GetAtt TransferRole.Arn
      MemorySize: !Ref TransferMemory
      Events:
        Queue:
          Type: SQS
          Properties: {Queue: !GetAtt TransferQueue.Arn, BatchSize: 1, FunctionResponseTypes: [ReportBatchItemFailures],
            ScalingConfig: {MaximumConcurrency: !Ref TransferConcurrency}}
  TransferQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-transfer
      VisibilityTimeout: 1800
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt TransferDeadQueue.Arn, maxReceiveCount: 5}
  TransferDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-transfer-dead", MessageRetentionPeriod: 1209600}
  TransferRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref JobPolicy, !Ref BackupPolicy]
      Policies:
        - PolicyName: transfer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt TransferQueue.Arn
              - Effect: Allow
                Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                Resource: [!GetAtt TransferQueue.Arn, !GetAtt CommitQueue.Arn]
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/staging/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/staging/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/staging/*
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/damage/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/damage/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/damage/*
              # A mended blob takes over the lock of the damaged one.
              - Effect: Allow
                Action: s3:PutObjectRetention
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/data/*

  CommitFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-commit
      Description: Writes a run's snapshot, index and cursor
      CodeUri: target/lambda/commit/bootstrap.zip
      Role: !GetAtt CommitRole.Arn
      Events:
        Queue:
          Type: SQS
          Properties: {Queue: !GetAtt CommitQueue.Arn, BatchSize: 1, FunctionResponseTypes: [ReportBatchItemFailures],
            ScalingConfig: {MaximumConcurrency: !Ref JobConcurrency}}
  CommitQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-commit
      VisibilityTimeout: 1800
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt CommitDeadQueue.Arn, maxReceiveCount: 5}
  CommitDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-commit-dead", MessageRetentionPeriod: 1209600}
  CommitRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref JobPolicy, !Ref BackupPolicy, !Ref SnapshotPolicy]
      Policies:
        - PolicyName: commit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt CommitQueue.Arn
              - Effect: Allow
                Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                Resource: [!GetAtt CommitQueue.Arn, !GetAtt TransferQueue.Arn, !GetAtt PlanQueue.Arn]

  RestoreFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-restore
      Description: Restores, rolls back and verifies
      CodeUri: target/lambda/restore/bootstrap.zip
      Role: !GetAtt RestoreRole.Arn
      MemorySize: !Ref TransferMemory
      Events:
        Queue:
          Type: SQS
          Properties: {Queue: !GetAtt RestoreQueue.Arn, BatchSize: 1, FunctionResponseTypes: [ReportBatchItemFailures],
            ScalingConfig: {MaximumConcurrency: !Ref JobConcurrency}}
  RestoreQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-restore
      VisibilityTimeout: 1800
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt RestoreDeadQueue.Arn, maxReceiveCount: 5}
  RestoreDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-restore-dead", MessageRetentionPeriod: 1209600}
  RestoreRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref JobPolicy]
      Policies:
        - PolicyName: restore
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt RestoreQueue.Arn
              - Effect: Allow
                Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                Resource: [!GetAtt RestoreQueue.Arn]
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/damage/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/damage/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/damage/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/_meta/*/incidents.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/_meta/*/incidents.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/_meta/*/incidents.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/_meta/*/verified.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/_meta/*/verified.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/_meta/*/verified.json
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/drills.json

  MaintainFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-maintain
      Description: Looks after stored backups, sends lost messages again and ends dead runs
      CodeUri: target/lambda/maintain/bootstrap.zip
      Role: !GetAtt MaintainRole.Arn
      Events:
        Queue:
          Type: SQS
          Properties: {Queue: !GetAtt MaintainQueue.Arn, BatchSize: 1, FunctionResponseTypes: [ReportBatchItemFailures],
            ScalingConfig: {MaximumConcurrency: !Ref JobConcurrency}}
  MaintainQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-maintain
      VisibilityTimeout: 1800
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt MaintainDeadQueue.Arn, maxReceiveCount: 5}
  MaintainDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-maintain-dead", MessageRetentionPeriod: 1209600}
  MaintainRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      # Whoever takes an owner's lock finishes the backup that died holding it, and so writes snapshots.
      ManagedPolicyArns: [!Ref FunctionPolicy, !Ref JobPolicy, !Ref BackupPolicy, !Ref SnapshotPolicy, !Ref ProvisionPolicy]
      Policies:
        - PolicyName: maintain
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: !GetAtt MaintainQueue.Arn
              - Effect: Allow
                Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                Resource: [!GetAtt PlanQueue.Arn, !GetAtt TransferQueue.Arn, !GetAtt CommitQueue.Arn,
                  !GetAtt RestoreQueue.Arn, !GetAtt MaintainQueue.Arn]
              - Effect: Allow
                Action: ["s3:GetBucketVersioning", "s3:GetBucketObjectLockConfiguration"]
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}
              - Effect: Allow
                Action: ["s3:DeleteObject", "s3:DeleteObjectVersion", "s3:AbortMultipartUpload",
                  "s3:ListMultipartUploadParts"]
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/*
              # For copies to and from replicas.
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/data/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/replica.marker
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/replication/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/holds/*
              # Only an erasure removes anything from the audit trail, or the record of a hold.
              - !If
                - MayErase
                - !Ref AWS::NoValue
                - Effect: Deny
                  Action: ["s3:DeleteObject", "s3:DeleteObjectVersion"]
                  Resource:
                    - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/audit/*
                    - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/holds/*

  FunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Log, keep the ledger, and announce the end of a job
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"]
            Resource: !GetAtt Ledger.Arn
          - Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default

  JobPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the backups, and end a run
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/tenants/*
          # A write that sets a lock needs this action too.
          - Effect: Deny
            Action: s3:PutObjectRetention
            Resource: "*"
            Condition: {NumericGreaterThan: {"s3:object-lock-remaining-retention-days": !Ref MaxRetentionDays}}
          # Without ListBucket, S3 answers a read of a missing key with 403.
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads"]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectRetention"]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/*
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/reports/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/reports/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/reports/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/reports/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/failures/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/failures/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/failures/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/audit/*
          - Effect: Allow
            Action: ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/runs/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/runs/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/runs/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/runs/*
  BackupPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Keep leases and cursors, and clear away unfinished uploads
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/_meta/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/_meta/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/_meta/*
          - Effect: Allow
            Action: ["s3:ListMultipartUploadParts", "s3:AbortMultipartUpload", "s3:DeleteObject", "s3:DeleteObjectVersion"]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/staging/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/staging/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/staging/*
          - Effect: Allow
            Action: ["s3:ListMultipartUploadParts", "s3:AbortMultipartUpload"]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/data/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/data/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/data/*
  ProvisionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Make a bucket, and give it its key
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:CreateBucket", "s3:GetBucketVersioning", "s3:PutBucketVersioning",
              "s3:GetLifecycleConfiguration", "s3:PutLifecycleConfiguration", "s3:GetBucketObjectLockConfiguration",
              "s3:PutBucketObjectLockConfiguration"]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/dek.enc
  SnapshotPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Write snapshots, and lock them
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:PutObject", "s3:PutObjectRetention"]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/tree/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/tree/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/tree/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/manifests/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/manifests/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/manifests/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/index/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/index/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/index/*
          - Effect: Allow
            Action: s3:PutObjectRetention
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/data/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/data/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/data/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/_meta/dek.enc
          - Effect: Allow
            Action: ["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/drive/damage/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/site/damage/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketPrefix}${BucketPattern}/mail/damage/*

  TenantsSchedule:
    Type: AWS::Scheduler::Schedule
    Condition: HasBackupSchedule
    Properties:
      ScheduleExpression: !Ref BackupSchedule
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !GetAtt PlanQueue.Arn
        RoleArn: !GetAtt ScheduleRole.Arn
        DeadLetterConfig: {Arn: !GetAtt ScheduleDeadQueue.Arn}
        Input: '{"version":1,"type":"schedule","scheduled_time":"<aws.scheduler.scheduled-time>"}'
  SweepSchedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(10 minutes)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !GetAtt MaintainQueue.Arn
        RoleArn: !GetAtt ScheduleRole.Arn
        DeadLetterConfig: {Arn: !GetAtt ScheduleDeadQueue.Arn}
        Input: '{"version":1,"type":"sweep"}'
  ScheduleDeadQueue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Sub "${AWS::StackName}-schedule-dead", MessageRetentionPeriod: 1209600}
  ScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: scheduler.amazonaws.com}
            Condition: {StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}}
      Policies:
        - PolicyName: enqueue
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt PlanQueue.Arn, !GetAtt MaintainQueue.Arn, !GetAtt ScheduleDeadQueue.Arn]

  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties: {TopicName: !Sub "${AWS::StackName}-alarms"}
  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}
  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message kept failing and is in a dead-letter queue
      AlarmActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - {Id: worst, Expression: MAX(METRICS())}
        - {Id: plan, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt PlanDeadQueue.QueueName}]}}}
        - {Id: transfer, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt TransferDeadQueue.QueueName}]}}}
        - {Id: commit, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt CommitDeadQueue.QueueName}]}}}
        - {Id: restore, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt RestoreDeadQueue.QueueName}]}}}
        - {Id: maintain, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt MaintainDeadQueue.QueueName}]}}}
        - {Id: schedule, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateNumberOfMessagesVisible, Dimensions: [{Name: QueueName, Value: !GetAtt ScheduleDeadQueue.QueueName}]}}}
  OldMessageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message has waited for a day; after four it expires
      AlarmActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 86400
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - {Id: worst, Expression: MAX(METRICS())}
        - {Id: plan, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt PlanQueue.QueueName}]}}}
        - {Id: transfer, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt TransferQueue.QueueName}]}}}
        - {Id: commit, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt CommitQueue.QueueName}]}}}
        - {Id: restore, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt RestoreQueue.QueueName}]}}}
        - {Id: maintain, ReturnData: false, MetricStat: {Stat: Maximum, Period: 300, Metric: {Namespace: AWS/SQS,
            MetricName: ApproximateAgeOfOldestMessage, Dimensions: [{Name: QueueName, Value: !GetAtt MaintainQueue.QueueName}]}}}
  FunctionErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A function crashed, timed out or could not start. Its log says why
      AlarmActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - {Id: plan, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-plan"}]}}}
        - {Id: transfer, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-transfer"}]}}}
        - {Id: commit, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-commit"}]}}}
        - {Id: restore, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-restore"}]}}}
        - {Id: maintain, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-maintain"}]}}}
  FunctionThrottleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda throttled a function. Raise the account's quota of concurrent executions
      AlarmActions: [!Ref AlarmTopic]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      Metrics:
        - {Id: total, Expression: SUM(METRICS())}
        - {Id: plan, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-plan"}]}}}
        - {Id: transfer, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-transfer"}]}}}
        - {Id: commit, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-commit"}]}}}
        - {Id: restore, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-restore"}]}}}
        - {Id: maintain, ReturnData: false, MetricStat: {Stat: Sum, Period: 300, Metric: {Namespace: AWS/Lambda,
            MetricName: Throttles, Dimensions: [{Name: FunctionName, Value: !Sub "${AWS::StackName}-maintain"}]}}}
  NoBackupAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasBackupSchedule
    Properties:
      AlarmDescription: No backup has succeeded for two days
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: BackupSucceeded
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 48
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
  UnhealthyJobAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job failed or left something out. `svc report` and `svc jobs list` say which
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: JobUnhealthy
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
  SignInAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Microsoft refused a tenant's credentials, which may have expired. `svc doctor` says why
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: SignInFailed
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
  DamageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job found damaged or missing objects in a bucket. `svc jobs list` says which job
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: DamageFound
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
  ErasureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message asked to erase backups. `svc jobs list` and `svc jobs show` say who sent it, and whether it ran
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: ErasureRequested
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
  IncidentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A OneDrive, a site or a mailbox looks attacked. Run `svc incidents`
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: IncidentOpen
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      # Every backup reports an open incident again, so the alarm lasts until one has passed without.
      Period: 3600
      EvaluationPeriods: !Ref ScheduleSilenceHours
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
  ScheduleAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasBackupSchedule
    Properties:
      AlarmDescription: The schedule has not started any backup when it should have
      AlarmActions: [!Ref AlarmTopic]
      Namespace: svc
      MetricName: ScheduleRan
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: !Ref ScheduleSilenceHours
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"start": "-P14D", "widgets": [
          {"type": "metric", "x": 0, "y": 0, "width": 12, "height": 6, "properties": {
            "title": "Jobs each day", "region": "${AWS::Region}", "stat": "Sum", "period": 86400, "metrics": [
              ["svc", "JobEnded", "Stack", "${AWS::StackName}", {"label": "jobs"}],
              ["svc", "BackupSucceeded", "Stack", "${AWS::StackName}", {"label": "healthy backups"}],
              ["svc", "ScheduleRan", "Stack", "${AWS::StackName}", {"label": "schedules"}]]}},
          {"type": "metric", "x": 12, "y": 0, "width": 12, "height": 6, "properties": {
            "title": "Trouble each day", "region": "${AWS::Region}", "stat": "Sum", "period": 86400, "metrics": [
              ["svc", "JobUnhealthy", "Stack", "${AWS::StackName}", {"label": "unhealthy jobs"}],
              ["svc", "SignInFailed", "Stack", "${AWS::StackName}", {"label": "failed sign-ins"}],
              ["svc", "IncidentOpen", "Stack", "${AWS::StackName}", {"label": "open incidents"}],
              ["svc", "ErasureRequested", "Stack", "${AWS::StackName}", {"label": "erasures requested"}],
              ["svc", "DamageFound", "Stack", "${AWS::StackName}", {"label": "damage found"}]]}},
          {"type": "metric", "x": 0, "y": 6, "width": 12, "height": 6, "properties": {
            "title": "Oldest message, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 3600, "metrics": [
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-plan"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-transfer"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-commit"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-restore"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AWS::StackName}-maintain"]]}},
          {"type": "metric", "x": 12, "y": 6, "width": 12, "height": 6, "properties": {
            "title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum", "period": 3600, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-plan-dead"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-transfer-dead"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-commit-dead"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-restore-dead"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-maintain-dead"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-schedule-dead"]]}},
          {"type": "log", "x": 0, "y": 12, "width": 24, "height": 8, "properties": {
            "title": "Unhealthy jobs", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${Logs}' | filter JobUnhealthy = 1 | fields @timestamp, tenant_id, type, job_id, error.code | sort @timestamp desc | limit 50"}}]}

Outputs:
  JobQueueUrl: {Description: Where backup jobs are sent, Value: !Ref PlanQueue}
  RestoreQueueUrl: {Description: "Where restores, rollbacks and verifications are sent", Value: !Ref RestoreQueue}
  MaintainQueueUrl: {Description: "Where prunes, erasures and copies are sent", Value: !Ref MaintainQueue}
  AlarmTopicArn: {Description: Where the alarms go, Value: !Ref AlarmTopic}
