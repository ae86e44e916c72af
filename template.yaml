AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Forebay accepts batches of records over HTTP and writes them to DynamoDB at an even pace.

# A checkout deploys this file as it is. `forebay package` replaces the build with built functions, and
# takes the grants for tables, secrets and partners from the settings (cli/src/package/).

Parameters:
  TokenSha256:
    Type: String
    Default: ""
    AllowedPattern: "^([0-9a-fA-F]{64}(,[0-9a-fA-F]{64})*)?$"
    ConstraintDescription: must be the hash that `forebay token` prints, not the token
    Description: >-
      Hash from `forebay token` for a sender that may write every dataset; separate several with
      commas. Leave it empty if the settings name the senders.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '^([^@\s]+@[^@\s]+)?$'
    Description: Where alarms are sent. Empty sends them to the SNS topic only.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Must be the value that `sam build` was given, or the deployment is refused.
  SettingsFile:
    Type: String
    Default: forebay.toml
    AllowedPattern: '^[A-Za-z0-9_-][A-Za-z0-9_.-]*\.toml$'
    ConstraintDescription: must be the name of a .toml file in config/, without the folder
    Description: The file in config/ that this stack runs with, such as staging.toml.
  TtlAttribute:
    Type: String
    Default: ""
    MaxLength: 255
    Description: The attribute, in epoch seconds, by which items of the stack's data table expire. Empty keeps them.
  TtlEnabled:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Set this to false to stop items expiring. Keep TtlAttribute as it is in that deployment.
  ProcessSchedule:
    Type: String
    Default: rate(1 minute)
    Description: When pending requests are written.
  ProcessOnArrival:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Also write each request as it lands. It takes two invocations, out of MaxWorkers.
  EventBusName:
    Type: String
    Default: ""
    AllowedPattern: "^[A-Za-z0-9._-]{0,256}$"
    ConstraintDescription: must be the name of a bus in this account and Region, not its ARN
    Description: An EventBridge bus, such as default, that is told what becomes of each request. Empty tells none.
  RetrySchedule:
    Type: String
    Default: cron(0 16 * * ? *)
    Description: When failed rows are tried again.
  ScheduleTimeZone:
    Type: String
    Default: UTC
    Description: IANA time zone of both schedules, such as Asia/Seoul.
  ExistingTableArns:
    Type: String
    Default: ""
    AllowedPattern: '^(arn:[^,\s]+:table/[^,\s]+(,arn:[^,\s]+:table/[^,\s]+)*)?$'
    ConstraintDescription: must be DynamoDB table ARNs with commas and no spaces between
    Description: ARNs of the tables that datasets name with `table`, separated by commas.
  SecretPrefix:
    Type: String
    Default: forebay/
    AllowedPattern: "^[A-Za-z0-9/_+=.@-]+$"
    Description: The secrets of webhooks and notifications can be read from Secrets Manager only if their names start with this.
  ArchiveDays:
    Type: Number
    Default: 30
    MinValue: 0
    MaxValue: 65535
    Description: Days for which processed payloads can be replayed. 0 turns the archive off.
  ReceiptDays:
    Type: Number
    Default: 30
    MinValue: 2
    MaxValue: 65535
    Description: Days for which a finished request's receipt is kept.
  LogDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1827, 3653]
    Description: Days for which logs are kept.
  MaxWorkers:
    Type: Number
    Default: 4
    MinValue: 1
    MaxValue: 64
    Description: >-
      Invocations that may share one backlog, the scheduled one included. Keep it at least 6 below
      the account's Lambda concurrency quota.
  ReceiveReservedConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: >-
      Concurrency set aside for receive, which is also its cap. 0 reserves none, as an account with
      a quota of 10 requires.
  ApiRequestsPerSecond:
    Type: Number
    Default: 100
    MinValue: 1
    Description: Steady rate above which the API answers 429.
  ApiBurst:
    Type: Number
    Default: 200
    MinValue: 1
    Description: Requests that may arrive at once above that rate.
  Dashboard:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: A CloudWatch dashboard, which costs 3 dollars a month. The alarms do not need it.
  BacklogAlarmSeconds:
    Type: Number
    Default: 900
    MinValue: 60
    Description: Alarm when the oldest pending request is older than this.
  ProcessAlarmMinutes:
    Type: Number
    Default: 10
    MinValue: 5
    MaxValue: 1440
    Description: Alarm when process has finished no run for this long. Keep it above ProcessSchedule's longest gap.
  RetryAlarmHours:
    Type: Number
    Default: 26
    MinValue: 2
    MaxValue: 168
    Description: Alarm when retry has finished no run for this long. Keep it above RetrySchedule's longest gap.

Conditions:
  Archives: !Not [!Equals [!Ref ArchiveDays, "0"]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "true"]
  HasEventBus: !Not [!Equals [!Ref EventBusName, ""]]
  HasExistingTables: !Not [!Equals [!Ref ExistingTableArns, ""]]
  HasTtl: !Not [!Equals [!Ref TtlAttribute, ""]]
  OnArrival: !Equals [!Ref ProcessOnArrival, "true"]
  ReservesConcurrency: !Not [!Equals [!Ref ReceiveReservedConcurrency, "0"]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Layers: [!Ref SettingsLayer]
    Environment:
      Variables:
        FOREBAY_CONFIG: !Sub /opt/${SettingsFile}
        FOREBAY_BUCKET: !Ref Bucket
        FOREBAY_TABLE: !Ref DataTable
        FOREBAY_STATE_TABLE: !Ref StateTable
        FOREBAY_ARCHIVE_DAYS: !Ref ArchiveDays
        FOREBAY_RECEIPT_DAYS: !Ref ReceiptDays
        FOREBAY_EVENT_BUS: !Ref EventBusName
        FOREBAY_STACK: !Ref AWS::StackName
        # An empty value means unset. `sam local` can override only the variables that are declared
        # here.
        AWS_ENDPOINT_URL: ""
        AWS_ENDPOINT_URL_S3: ""
        AWS_ENDPOINT_URL_DYNAMODB: ""

Resources:
  # The resources that hold data. They outlive the stack, unless its creation is rolled back.

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Metadata:
      # S3 tests the queue when the bucket is set up, so the queue's policy must exist first. This
      # reference orders them, since DependsOn cannot name a resource that may not exist.
      After: !If [OnArrival, !Ref ArrivalQueuePolicy, nothing]
    Properties:
      # The bucket is unversioned, because every processed payload would otherwise leave a delete
      # marker for listings to skip.
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault:
              SSEAlgorithm: AES256
      # A page puts a file straight into the bucket. Only the signature in the URL admits that PUT, so
      # its origin need not be known.
      CorsConfiguration:
        CorsRules:
          - AllowedMethods: [PUT]
            AllowedOrigins: ["*"]
            AllowedHeaders: ["*"]
            MaxAge: 600
      OwnershipControls:
        Rules:
          - ObjectOwnership: BucketOwnerEnforced
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration: !If
        - OnArrival
        - QueueConfigurations:
            # Posts and uploads are PUTs. The payloads that process itself brings here are copies,
            # which need no event.
            - Event: s3:ObjectCreated:Put
              Queue: !GetAtt ArrivalQueue.Arn
              Filter: { S3Key: { Rules: [{ Name: prefix, Value: pending/ }] } }
            - Event: s3:ObjectCreated:*
              Queue: !GetAtt ArrivalQueue.Arn
              Filter: { S3Key: { Rules: [{ Name: prefix, Value: inbox/ }] } }
        - !Ref AWS::NoValue
      # No rule may expire inbox/, pending/, failed/ or rejected/: they hold the only copy of rows.
      LifecycleConfiguration:
        Rules:
          - Id: idempotency
            Status: Enabled
            Prefix: idempotency/
            ExpirationInDays: 2
          # A large request deletes its segments and its scope scan, unless it is killed at that
          # moment. If one expires early, the payload or the scope is only read again.
          - Id: surveys
            Status: Enabled
            Prefix: surveys/
            ExpirationInDays: 7
          # These objects keep the order of files that are in the inbox, where files rarely stay for
          # long.
          - Id: inbox-order
            Status: Enabled
            Prefix: inbox-order/
            ExpirationInDays: 30
          # A partner's incomplete multipart upload is billed, although no listing of objects shows
          # it.
          - Id: inbox
            Status: Enabled
            Prefix: inbox/
            AbortIncompleteMultipartUpload:
              DaysAfterInitiation: 7
          - !If
            - Archives
            - Id: archive
              Status: Enabled
              Prefix: archive/
              ExpirationInDays: !Ref ArchiveDays
            - !Ref AWS::NoValue

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !GetAtt Bucket.Arn
              - !Sub ${Bucket.Arn}/*
            Condition:
              Bool:
                aws:SecureTransport: "false"

  # CloudFormation cannot delete a protected table, so even a failed creation retains both tables.
  DataTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true
      TimeToLiveSpecification: !If
        - HasTtl
        - { AttributeName: !Ref TtlAttribute, Enabled: !Ref TtlEnabled }
        - !Ref AWS::NoValue

  StateTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true
      TimeToLiveSpecification:
        AttributeName: expiresAt
        Enabled: true

  SettingsLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      LayerName: !Sub ${AWS::StackName}-settings
      Description: Forebay's settings, under /opt
      ContentUri: config/
      RetentionPolicy: Delete

  # `sam build` compiles for the Architecture that it is given, but `sam deploy` remembers its own
  # value. The build replaces this URL with one of the two files in architectures/, and each file
  # allows only its own architecture. The functions depend on this resource, so binaries that cannot
  # run never replace binaries that can.
  BuildCheck:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: !Sub architectures/${Architecture}.yaml
      Parameters:
        Architecture: !Ref Architecture

  # receive

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ApiRequestsPerSecond
        ThrottlingBurstLimit: !Ref ApiBurst
      AccessLogSettings:
        DestinationArn: !GetAtt ApiAccessLogs.Arn
        Format: >-
          {"apiRequestId":"$context.requestId","time":"$context.requestTimeEpoch","ip":"$context.identity.sourceIp","method":"$context.httpMethod","path":"$context.path","status":"$context.status","latencyMs":"$context.responseLatency","error":"$context.error.message","integrationError":"$context.integrationErrorMessage"}

  # Outside /aws/vendedlogs/, the group would have to be listed in a resource policy of the account,
  # and that policy can be full.
  ApiAccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/forebay/${AWS::StackName}/api
      RetentionInDays: !Ref LogDays

  # Release 0.1.0 logged here. Without this resource, an update would delete those logs.
  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /forebay/${AWS::StackName}/api
      RetentionInDays: !Ref LogDays

  ReceiveFunction:
    Type: AWS::Serverless::Function
    DependsOn: BuildCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: receive
    Properties:
      FunctionName: !Sub ${AWS::StackName}-receive
      Description: Accepts requests and answers questions about them
      CodeUri: functions/receive
      Role: !GetAtt ReceiveRole.Arn
      MemorySize: 512
      Timeout: 29
      ReservedConcurrentExecutions:
        !If [ReservesConcurrency, !Ref ReceiveReservedConcurrency, !Ref AWS::NoValue]
      # All three functions use the Text format, because CloudWatch reads a metric only from a line
      # that is bare JSON.
      LoggingConfig:
        LogFormat: Text
        LogGroup: !Ref ReceiveLogs
      Environment:
        Variables:
          FOREBAY_TOKEN_SHA256: !Ref TokenSha256
      Events:
        AnyRoute:
          Type: HttpApi
          Properties:
            ApiId: !Ref Api

  ReceiveLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /forebay/${AWS::StackName}/receive
      RetentionInDays: !Ref LogDays

  ReceiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: receive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # All three roles may list without a prefix condition, because S3 reports a missing
              # key as 403 instead of 404 to a caller that may not list.
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: [!GetAtt Bucket.Arn]
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ${Bucket.Arn}/pending/*
                  - !Sub ${Bucket.Arn}/idempotency/*
              - Effect: Allow
                Action: [s3:GetObject]
                Resource:
                  - !Sub ${Bucket.Arn}/failed/*
                  - !Sub ${Bucket.Arn}/rejected/*
                  - !Sub ${Bucket.Arn}/senders/*
              # A confirmed preview is copied to pending/, without its S3 tags.
              - Effect: Allow
                Action: [s3:PutObjectTagging]
                Resource:
                  - !Sub ${Bucket.Arn}/pending/*
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: [!GetAtt StateTable.Arn]
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: [!GetAtt StateTable.Arn]
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [refusals]
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!GetAtt ReceiveLogs.Arn]

  # process

  ProcessFunction:
    Type: AWS::Serverless::Function
    DependsOn: BuildCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: process
    Properties:
      # ProcessRole repeats this name, because a reference from the role would be circular.
      FunctionName: !Sub ${AWS::StackName}-process
      Description: Writes pending requests to their tables
      CodeUri: functions/process
      Role: !GetAtt ProcessRole.Arn
      MemorySize: 1024
      # At most 4 scheduled runs overlap. With 3 more workers and retry, a concurrency quota of 10
      # leaves 2 for receive.
      Timeout: 180
      # The timers that process puts under pending/ raise events too. They start no run, but Lambda
      # would count them as a loop when they share a batch with payloads.
      RecursiveLoop: !If [OnArrival, Allow, Terminate]
      # The next scheduled run does the same work, so a failed or late event is dropped.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 60
      LoggingConfig:
        LogFormat: Text
        LogGroup: !Ref ProcessLogs
      Environment:
        Variables:
          FOREBAY_MAX_WORKERS: !Ref MaxWorkers
          FOREBAY_ON_ARRIVAL: !Ref ProcessOnArrival
      Events:
        Tick:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-process
            ScheduleExpression: !Ref ProcessSchedule
            ScheduleExpressionTimezone: !Ref ScheduleTimeZone
            RetryPolicy:
              MaximumRetryAttempts: 1
              MaximumEventAgeInSeconds: 60

  ProcessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /forebay/${AWS::StackName}/process
      RetentionInDays: !Ref LogDays

  # process also continues an unfinished retry pass, so this role allows nearly all that retry's
  # role does.
  ProcessRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: process
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: [!GetAtt Bucket.Arn]
              - Effect: Allow
                Action: [s3:GetObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/pending/*
                  - !Sub ${Bucket.Arn}/inbox/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/failed/*
                  - !Sub ${Bucket.Arn}/rejected/*
                  - !Sub ${Bucket.Arn}/surveys/*
              - Effect: Allow
                Action: [s3:GetObject]
                Resource:
                  - !Sub ${Bucket.Arn}/senders/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ${Bucket.Arn}/inbox-order/*
                  - !Sub ${Bucket.Arn}/parts/*
              - Effect: Allow
                Action: [s3:PutObject]
                Resource:
                  - !Sub ${Bucket.Arn}/archive/*
                  - !Sub ${Bucket.Arn}/pending/*
              # A copy replaces a payload's S3 tags with an empty set, which S3 may count as
              # tagging.
              - Effect: Allow
                Action: [s3:PutObjectTagging]
                Resource:
                  - !Sub ${Bucket.Arn}/archive/*
                  - !Sub ${Bucket.Arn}/parts/*
                  - !Sub ${Bucket.Arn}/pending/*
                  - !Sub ${Bucket.Arn}/rejected/*
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:GetItem
                  - dynamodb:PartiQLInsert
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: [!GetAtt StateTable.Arn]
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:DescribeTable
                  - dynamodb:PartiQLInsert
                  - dynamodb:PartiQLUpdate
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:Scan
                  - dynamodb:UpdateItem
                Resource: !If
                  - HasExistingTables
                  - !Split [",", !Sub "${DataTable.Arn},${ExistingTableArns}"]
                  - [!GetAtt DataTable.Arn]
              - Effect: Allow
                Action: [dynamodb:DeleteItem]
                Resource: [!GetAtt StateTable.Arn]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["outbox#*", "outboxes"]
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretPrefix}*
              - Effect: Allow
                Action: [lambda:InvokeFunction]
                Resource:
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-process
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!GetAtt ProcessLogs.Arn]

  EventBusPolicy:
    Type: AWS::IAM::Policy
    Condition: HasEventBus
    Properties:
      Roles: [!Ref ProcessRole]
      PolicyName: put-events
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [events:DescribeEventBus, events:PutEvents]
            Resource:
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}

  # The resources for ProcessOnArrival. A queue stands between S3 and the function, because only a
  # queue's invocations can be capped without reserving concurrency.

  ArrivalQueue:
    Type: AWS::SQS::Queue
    Condition: OnArrival
    Properties:
      # After a minute the scheduled run has the payload, so an event is never redelivered or kept.
      MessageRetentionPeriod: 60
      # Lambda requires this to be at least the function's time-out.
      VisibilityTimeout: 180
      SqsManagedSseEnabled: true

  ArrivalQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: OnArrival
    Properties:
      Queues: [!Ref ArrivalQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Naming the bucket here would be circular. An event from another bucket is harmless,
          # because it only makes process list its own bucket.
          - Effect: Allow
            Principal: { Service: s3.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt ArrivalQueue.Arn
            Condition:
              StringEquals:
                aws:SourceAccount: !Ref AWS::AccountId

  ArrivalQueueReadPolicy:
    Type: AWS::IAM::Policy
    Condition: OnArrival
    Properties:
      Roles: [!Ref ProcessRole]
      PolicyName: read-arrivals
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
            Resource: [!GetAtt ArrivalQueue.Arn]

  Arrivals:
    Type: AWS::Lambda::EventSourceMapping
    Condition: OnArrival
    DependsOn: ArrivalQueueReadPolicy
    Properties:
      EventSourceArn: !GetAtt ArrivalQueue.Arn
      FunctionName: !Ref ProcessFunction
      # A larger batch would need a batching window of at least a second.
      BatchSize: 10
      # One invocation does the work, and the other signals it when more payloads arrive.
      ScalingConfig:
        MaximumConcurrency: 2

  # retry

  RetryFunction:
    Type: AWS::Serverless::Function
    DependsOn: BuildCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: retry
    Properties:
      FunctionName: !Sub ${AWS::StackName}-retry
      Description: Tries failed rows again, one at a time
      CodeUri: functions/retry
      Role: !GetAtt RetryRole.Arn
      MemorySize: 1024
      Timeout: 900
      # The next scheduled retry is a day away, so this event is worth a few more attempts.
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        MaximumEventAgeInSeconds: 3600
      LoggingConfig:
        LogFormat: Text
        LogGroup: !Ref RetryLogs
      Events:
        Tick:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-retry
            ScheduleExpression: !Ref RetrySchedule
            ScheduleExpressionTimezone: !Ref ScheduleTimeZone
            RetryPolicy:
              MaximumRetryAttempts: 5
              MaximumEventAgeInSeconds: 3600

  RetryLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /forebay/${AWS::StackName}/retry
      RetentionInDays: !Ref LogDays

  RetryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: retry
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: [!GetAtt Bucket.Arn]
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/failed/*
              # Failed rows may share an envelope, which is kept under rejected/. The rejected rows of
              # a replay's original show which of its rows have been discarded.
              - Effect: Allow
                Action: [s3:GetObject]
                Resource:
                  - !Sub ${Bucket.Arn}/rejected/*
                  - !Sub ${Bucket.Arn}/senders/*
              # The parts of a folder are deleted once no copy of its payload is left.
              - Effect: Allow
                Action: [s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/parts/*
              # Under pending/, retry may write only the timer of an unfinished retry pass, and
              # rechecks.
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/rejected/*
                  - !Sub ${Bucket.Arn}/pending/*.retry-v1.*
                  - !Sub ${Bucket.Arn}/pending/*.looks-v1/*
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: [!GetAtt StateTable.Arn]
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:DescribeTable
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !If
                  - HasExistingTables
                  - !Split [",", !Sub "${DataTable.Arn},${ExistingTableArns}"]
                  - [!GetAtt DataTable.Arn]
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!GetAtt RetryLogs.Arn]

  # The monitoring resources. docs/guides/on-call.md has a runbook under each alarm's name.

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  OldBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-old-backlog
      AlarmDescription: Accepted requests are waiting too long. Start with `forebay status`.
      Namespace: Forebay
      MetricName: OldestPendingSeconds
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref BacklogAlarmSeconds
      TreatMissingData: ignore
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  ProcessStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-process-stopped
      AlarmDescription: No process run is finishing, so requests pile up. Check its schedule and log.
      Namespace: Forebay
      MetricName: ProcessRuns
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: !Ref ProcessAlarmMinutes
      # Without a warm-up, the time before the stack existed would count as missing data.
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: !Ref ProcessAlarmMinutes
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  RetryStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-retry-stopped
      AlarmDescription: No retry run has finished, so failed rows wait. Check its schedule and log.
      Namespace: Forebay
      MetricName: RetryRuns
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: !Ref RetryAlarmHours
      # This is the longest warm-up that CloudWatch allows. The alarm's own window cannot be used,
      # because a template cannot convert RetryAlarmHours to minutes.
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 2880
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  TableUnavailableAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-table-unavailable
      AlarmDescription: A table takes no writes, so its requests stay pending. `forebay status` says why.
      Namespace: Forebay
      MetricName: TableUnavailable
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  RowsRejectedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-rows-rejected
      AlarmDescription: Rows were rejected and wait for redrive or discard. `forebay status` has the codes.
      Namespace: Forebay
      MetricName: RowsToLookAt
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  NothingArrivesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-nothing-arrives
      AlarmDescription: A dataset or a sender has had no request for longer than its expect_every. `forebay status` has the refusals.
      Namespace: Forebay
      MetricName: DatasetsSilent
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  RequestsFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-requests-failed
      AlarmDescription: A payload is held or cannot be read. It is kept under rejected/, and its receipt says why.
      Namespace: Forebay
      MetricName: RequestsFailed
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ProcessErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-process-errors
      AlarmDescription: Process runs keep crashing or timing out. Check its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref ProcessFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-api-errors
      AlarmDescription: Senders are getting 5xx answers, and must send those requests again.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{ Name: ApiId, Value: !Ref Api }]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  StackDashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      # Dashboard names are shared by all Regions of an account. The suffix keeps this name from
      # clashing, during an update, with the released dashboard that this one replaces. That
      # dashboard's logical id belongs to the Dashboard parameter.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}-health
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${OldBacklogAlarm.Arn}",
            "${ProcessStoppedAlarm.Arn}",
            "${RetryStoppedAlarm.Arn}",
            "${TableUnavailableAlarm.Arn}",
            "${RowsRejectedAlarm.Arn}",
            "${NothingArrivesAlarm.Arn}",
            "${RequestsFailedAlarm.Arn}",
            "${ProcessErrorsAlarm.Arn}",
            "${ApiErrorsAlarm.Arn}"
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Rows by outcome",
            "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Forebay", "RowsWritten", "Stack", "${AWS::StackName}"],
              ["Forebay", "RowsSuperseded", "Stack", "${AWS::StackName}"],
              ["Forebay", "RowsDeleted", "Stack", "${AWS::StackName}"],
              ["Forebay", "RowsUnchanged", "Stack", "${AWS::StackName}"],
              ["Forebay", "ItemsRemoved", "Stack", "${AWS::StackName}"],
              ["Forebay", "RowsRetrying", "Stack", "${AWS::StackName}"],
              ["Forebay", "RowsRejected", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Largest backlog of a dataset, in requests",
            "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Forebay", "Backlog", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Age of the oldest pending request",
            "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["Forebay", "OldestPendingSeconds", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests",
            "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "4xx", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"],
              ["Forebay", "RequestsRefused", "Stack", "${AWS::StackName}"],
              ["Forebay", "RequestsFailed", "Stack", "${AWS::StackName}"],
              ["Forebay", "NoticesFailed", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Trouble with tables",
            "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["Forebay", "WritesThrottled", "Stack", "${AWS::StackName}"],
              ["Forebay", "TableUnavailable", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Rows awaiting retry after a retry run",
            "region": "${AWS::Region}", "stat": "Maximum", "period": 3600, "metrics": [
              ["Forebay", "RowsAwaitingRetry", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Finished runs",
            "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["Forebay", "ProcessRuns", "Stack", "${AWS::StackName}"],
              ["Forebay", "RetryRuns", "Stack", "${AWS::StackName}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Lambda errors",
            "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${ReceiveFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ProcessFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${RetryFunction}"]
          ]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Lambda throttles",
            "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${ReceiveFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${ProcessFunction}"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${RetryFunction}"]
          ]}}
        ]}

# `forebay --stack` finds a deployment by these keys.
Outputs:
  ForebayVersion:
    Description: The release, which the command compares with its own.
    Value: 0.3.0
  ApiUrl:
    Description: Senders POST to /v1/datasets/DATASET/requests under this URL.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  BucketName:
    Value: !Ref Bucket
  TableName:
    Description: The table of datasets that name none of their own.
    Value: !Ref DataTable
  StateTableName:
    Description: Receipts, leases and the outbox.
    Value: !Ref StateTable
  ReceiveFunctionName:
    Value: !Ref ReceiveFunction
  ProcessFunctionName:
    Value: !Ref ProcessFunction
  RetryFunctionName:
    Value: !Ref RetryFunction
  ArchiveDays:
    Value: !Ref ArchiveDays
  ReceiptDays:
    Value: !Ref ReceiptDays
  ProcessAlarmMinutes:
    Value: !Ref ProcessAlarmMinutes
  RetryAlarmHours:
    Value: !Ref RetryAlarmHours
  EventBusName:
    Condition: HasEventBus
    Value: !Ref EventBusName
  AlarmTopicArn:
    Description: Subscribe a pager or a chat channel to this topic.
    Value: !Ref AlarmTopic
  DashboardName:
    Condition: HasDashboard
    Value: !Ref StackDashboard
