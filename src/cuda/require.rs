//! An image's `NVIDIA_REQUIRE_*` variables, which NVIDIA's hook evaluates before it lets a container start.
//!
//! The variables are chosen as nvidia-container-toolkit chooses them (`GetRequirements`), and an expression is read as
//! libnvidia-container reads it (`dsl.c`): spaces part alternatives, and commas the conditions that must all hold.

use crate::model::{KnownVariables, Number, Operator, RuleVariable};

/// What the hook knows of one GPU and its driver. A condition on something that is `None` holds.
#[derive(Clone, Copy, Default)]
pub struct Host<'a> {
    /// The newest CUDA that the driver supports.
    pub cuda: Option<&'a Number>,
    pub driver: Option<&'a Number>,
    pub capability: Option<&'a Number>,
    pub brand: Option<&'a str>,
}

/// A condition that the hook cannot read. It refuses the container, but only if it gets as far as that condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Invalid(pub String);

pub struct Requirement {
    pub variable: String,
    pub text: String,
    alternatives: Vec<Vec<Result<Condition, Invalid>>>,
}

enum Condition {
    Cuda(Operator, Vec<u64>),
    Driver(Operator, Vec<u64>),
    Capability(Operator, Vec<u64>),
    Brand { is: bool, name: String },
}

impl Requirement {
    /// Those that the hook would evaluate for an image with these variables.
    pub fn all(variables: &KnownVariables) -> Vec<Self> {
        let value = |variable| variables.get(variable).unwrap_or("");
        if matches!(value(RuleVariable::NvidiaDisableRequire), "1" | "t" | "T" | "true" | "True" | "TRUE") {
            return Vec::new();
        }
        let stated = variables
            .nvidia_requirements()
            .filter(|(name, _)| !name.starts_with("NVIDIA_REQUIRE_JETPACK"))
            .map(|(name, text)| Self::new(name, text));
        let implied = Number::leading(value(RuleVariable::CudaVersion))
            .filter(|_| value(RuleVariable::NvidiaRequireCuda).is_empty())
            .map(|version| Self::new("CUDA_VERSION", &format!("cuda>={}", version.cut(2))));
        stated.chain(implied).collect()
    }

    fn new(variable: &str, text: &str) -> Self {
        let condition = |text: &str| Condition::read(text).ok_or_else(|| Invalid(text.to_owned()));
        let alternative = |text: &str| text.split(',').filter(|text| !text.is_empty()).map(condition).collect();
        let alternatives = text.split(' ').filter(|text| !text.is_empty()).map(alternative).collect();
        Self { variable: variable.to_owned(), text: text.to_owned(), alternatives }
    }

    pub fn is_met(&self, host: Host) -> Result<bool, Invalid> {
        let mut last = true;
        'alternatives: for conditions in &self.alternatives {
            for condition in conditions {
                last = condition.as_ref().map_err(Invalid::clone)?.holds(host);
                if !last {
                    continue 'alternatives;
                }
            }
            break;
        }
        Ok(last)
    }
}

impl Condition {
    fn read(text: &str) -> Option<Self> {
        let is_sign = |c: char| "<>=!".contains(c);
        let (name, rest) = text.split_at(text.find(is_sign)?);
        let (signs, value) = rest.split_at(rest.find(|c| !is_sign(c))?);
        let operator = match signs {
            "=" => Operator::Equal,
            // The hook takes the first operator that starts with the signs.
            "!" | "!=" => Operator::NotEqual,
            "<" => Operator::Less,
            "<=" => Operator::AtMost,
            ">" => Operator::Greater,
            ">=" => Operator::AtLeast,
            _ => return None,
        };
        let version = || {
            let is_one = !value.starts_with('.') && value.chars().all(|c| c.is_ascii_digit() || c == '.');
            let parts = value.split('.').filter(|part| !part.is_empty()).map(|part| part.parse().ok());
            parts.collect::<Option<Vec<u64>>>().filter(|_| is_one)
        };
        Some(match (name.to_ascii_lowercase().as_str(), operator) {
            ("cuda", _) => Self::Cuda(operator, version()?),
            ("driver", _) => Self::Driver(operator, version()?),
            ("arch", _) => Self::Capability(operator, version()?),
            ("brand", Operator::Equal | Operator::NotEqual) => {
                Self::Brand { is: operator == Operator::Equal, name: value.to_owned() }
            }
            _ => return None,
        })
    }

    fn holds(&self, host: Host) -> bool {
        let (ours, operator, bound) = match self {
            Self::Cuda(operator, bound) => (host.cuda, operator, bound),
            Self::Driver(operator, bound) => (host.driver, operator, bound),
            Self::Capability(operator, bound) => (host.capability, operator, bound),
            Self::Brand { is, name } => return host.brand.is_none_or(|brand| brand.eq_ignore_ascii_case(name) == *is),
        };
        // Unlike in a spec's ranges, a missing part is a zero: 535.54 is after 535.
        ours.is_none_or(|ours| {
            let length = ours.parts().len().max(bound.len());
            let ours = ours.parts().iter().map(|part| u64::from(*part)).chain(std::iter::repeat(0)).take(length);
            operator.holds(ours.cmp(bound.iter().copied().chain(std::iter::repeat(0)).take(length)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a T4 with a driver for CUDA 12.2.
    fn met(text: &str) -> Result<bool, Invalid> {
        let [cuda, driver, capability] = ["12.2", "535.104.05", "7.5"].map(|text| text.parse().unwrap());
        let host =
            Host { cuda: Some(&cuda), driver: Some(&driver), capability: Some(&capability), brand: Some("Tesla") };
        Requirement::new("NVIDIA_REQUIRE_CUDA", text).is_met(host)
    }

    #[test]
    fn spaces_mean_or_and_commas_mean_and() {
        assert_eq!(met("cuda>=12.6 brand=tesla,driver>=535,driver<536"), Ok(true));
        assert_eq!(met("cuda>=12.6 brand=tesla,driver>=550,driver<551"), Ok(false));
        assert_eq!(met("cuda>=12.6 brand=nvidia,driver>=535"), Ok(false));
        assert_eq!(met("  CUDA>=12.0,,arch>=7.0,brand!=geforce, "), Ok(true));
        assert_eq!(met(""), Ok(true));
    }

    #[test]
    fn a_missing_part_is_a_zero() {
        for text in ["driver>535", "driver!=535", "cuda=12.2.0", "cuda<12.10", "cuda<=12.2", "driver=535.104.5"] {
            assert_eq!(met(text), Ok(true), "{text}");
        }
        for text in ["driver<=535", "driver=535", "cuda>12.2", "cuda>=12.2.1", "arch>=8"] {
            assert_eq!(met(text), Ok(false), "{text}");
        }
    }

    #[test]
    fn a_bad_condition_counts_only_when_it_is_reached() {
        let huge = "cuda>=99999999999999999999999";
        for text in ["cuda", "cuda>=", ">=1", "cuda==12", "cuda>=12.x", "cuda>=.1", "brand>a", "gpu=1", "é=é", huge] {
            assert_eq!(met(text), Err(Invalid(text.to_owned())));
            assert_eq!(met(&format!("cuda>=12 {text}")), Ok(true));
            assert_eq!(met(&format!("cuda>=13,{text}")), Ok(false));
        }
    }

    #[test]
    fn a_condition_on_what_is_unknown_holds() {
        let requirement = Requirement::new("NVIDIA_REQUIRE_CUDA", "cuda>=99,driver<1,arch=1,brand=none");
        assert_eq!(requirement.is_met(Host::default()), Ok(true));
    }

    #[test]
    fn the_variables_are_those_that_the_hook_takes() {
        let taken = |pairs: &[(&str, &str)]| -> Vec<String> {
            let variables: crate::model::Variables =
                pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            Requirement::all(&variables.into()).into_iter().map(|one| one.text).collect()
        };
        let (version, cuda) = (("CUDA_VERSION", "12.6.3"), ("NVIDIA_REQUIRE_CUDA", "cuda>=12.4"));
        assert_eq!(taken(&[version, cuda, ("NVIDIA_REQUIRE_ARCH", "arch>=8")]), ["arch>=8", "cuda>=12.4"]);
        assert_eq!(taken(&[version, ("NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS", "base-only")]), ["cuda>=12.6"]);
        assert_eq!(taken(&[cuda, ("NVIDIA_DISABLE_REQUIRE", "yes")]), ["cuda>=12.4"]);
        assert!(taken(&[version, cuda, ("NVIDIA_DISABLE_REQUIRE", "true")]).is_empty());
    }
}
