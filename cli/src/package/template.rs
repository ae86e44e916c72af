//! Turns the checkout's template, which builds the functions, into one that deploys built ones.

use anyhow::Result;
use serde_yaml_ng::{
    Mapping, Value,
    value::{Tag, TaggedValue},
};

use super::artifact::{Artifact, SETTINGS_FILE};
use crate::args::Architecture;

pub struct Template(pub Value);

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self(serde_yaml_ng::from_str(text)?))
    }

    pub fn to_yaml(&self) -> Result<String> {
        Ok(serde_yaml_ng::to_string(&self.0)?)
    }

    pub fn version(&self) -> Option<&str> {
        self.0["Outputs"]["ForebayVersion"]["Value"].as_str()
    }

    pub fn properties(&mut self, resource: &str) -> &mut Value {
        &mut self.0["Resources"][resource]["Properties"]
    }

    /// Removes an entry from a section such as `Parameters`.
    pub fn remove(&mut self, section: &str, name: &str) {
        take(&mut self.0[section], name);
    }

    pub fn use_artifacts(&mut self, artifacts: &[Artifact], architecture: Architecture) {
        // The package decides both, so the binaries always fit and nothing needs to check the build.
        self.remove("Parameters", "Architecture");
        self.remove("Parameters", "SettingsFile");
        self.remove("Resources", "BuildCheck");

        // CDK's CfnInclude drops `Globals`, so each function gets a copy of them.
        let mut globals = take(&mut take(&mut self.0, "Globals"), "Function");
        globals["Architectures"] = vec![architecture.to_string()].into();
        globals["Environment"]["Variables"]["FOREBAY_CONFIG"] =
            format!("/opt/{SETTINGS_FILE}").into();

        for artifact in artifacts {
            let resource = &mut self.0["Resources"][artifact.resource];
            resource["Properties"][artifact.property] = artifact.path.as_str().into();
            if resource["Type"] == "AWS::Serverless::Function" {
                take(resource, "DependsOn");
                take(resource, "Metadata");
                add_missing(&mut resource["Properties"], &globals);
            }
        }
    }
}

/// Returns a call of an intrinsic function, such as `Ref`, in its short form.
pub fn intrinsic(name: &str, argument: &str) -> Value {
    Value::Tagged(Box::new(TaggedValue { tag: Tag::new(name), value: argument.into() }))
}

pub fn mapping<const N: usize>(members: [(&str, Value); N]) -> Value {
    Mapping::from_iter(members.map(|(name, value)| (name.into(), value))).into()
}

fn take(mapping: &mut Value, name: &str) -> Value {
    mapping.as_mapping_mut().and_then(|mapping| mapping.shift_remove(name)).unwrap_or_default()
}

/// Adds the members of `defaults` that `own` lacks, at every depth.
fn add_missing(own: &mut Value, defaults: &Value) {
    match defaults {
        _ if own.is_null() => *own = defaults.clone(),
        Value::Mapping(defaults) => {
            for (name, default) in defaults {
                add_missing(&mut own[name], default);
            }
        }
        _ => {}
    }
}
