# The comment on BuildCheck in template.yaml explains this nested stack.
AWSTemplateFormatVersion: "2010-09-09"
Description: Stops a deployment whose binaries, built for arm64, would not run.

Parameters:
  Architecture:
    Type: String
    AllowedValues: [arm64]
    ConstraintDescription: >-
      the binaries were built for arm64. Run `sam build --parameter-overrides Architecture=x86_64`,
      and deploy again

Resources:
  # A stack needs at least one resource. This type does nothing, and is free.
  Placeholder:
    Type: AWS::CloudFormation::WaitConditionHandle

Outputs:
  BuiltFor:
    Value: !Ref Architecture
