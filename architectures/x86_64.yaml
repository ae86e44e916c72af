# The comment on BuildCheck in template.yaml explains this nested stack.
AWSTemplateFormatVersion: "2010-09-09"
Description: Stops a deployment whose binaries, built for x86_64, would not run.

Parameters:
  Architecture:
    Type: String
    AllowedValues: [x86_64]
    ConstraintDescription: >-
      the binaries were built for x86_64. Run `sam build --parameter-overrides Architecture=arm64`,
      and deploy again

Resources:
  # A stack needs at least one resource. This type does nothing, and is free.
  Placeholder:
    Type: AWS::CloudFormation::WaitConditionHandle

Outputs:
  BuiltFor:
    Value: !Ref Architecture
