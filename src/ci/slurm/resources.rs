//! Which generic resources the user has asked `sbatch` for, by options or by variables.

/// What Slurm calls a whole card, or a share of one.
const GPU_NAMES: [&str; 3] = ["gpu", "mps", "shard"];

#[derive(Debug, PartialEq)]
pub struct Resources {
    /// They say how many GPUs a job gets, which may be none.
    pub decide_gpus: bool,
    /// The value of `--gres`.
    gres: Option<String>,
}

impl Resources {
    pub fn of(options: &[String], variable: impl Fn(&str) -> Option<String>) -> Resources {
        let variable = |name: &str| variable(&format!("SBATCH_{name}")).filter(|value| !value.is_empty());
        // A long option may be cut to a prefix of `least` letters.
        let last_value = |name: &str, least: usize| {
            options.iter().enumerate().rev().find_map(|(place, option)| {
                let long = option.strip_prefix("--")?;
                let (given, value) = long.split_once('=').map_or((long, None), |(given, value)| (given, Some(value)));
                let value = value.or(options.get(place + 1).map(String::as_str))?;
                (given.len() >= least && name.starts_with(given)).then(|| value.to_owned())
            })
        };
        let gres = last_value("gres", 4).or_else(|| variable("GRES"));
        let per_task = last_value("tres-per-task", 2).or_else(|| variable("TRES_PER_TASK"));
        let counts_gpus = |option: &String| {
            let short = option.strip_prefix('-').map(|rest| rest.trim_start_matches(['H', 'O', 's', 'v']));
            option.starts_with("--gpus") || short.is_some_and(|short| short.starts_with('G'))
        };
        let decide_gpus = options.iter().any(counts_gpus)
            || ["GPUS", "GPUS_PER_NODE", "GPUS_PER_SOCKET", "GPUS_PER_TASK"].iter().any(|it| variable(it).is_some())
            || gres.as_ref().is_some_and(|gres| gres.eq_ignore_ascii_case("none"))
            || gres.iter().chain(&per_task).flat_map(|list| list.split(',')).any(is_gpu);
        Resources { decide_gpus, gres }
    }

    /// The option that asks for these resources and for `count` GPUs.
    pub fn with_gpus(&self, count: u32) -> String {
        let others = self.gres.as_ref().filter(|gres| !gres.is_empty()).map(|gres| format!(",{gres}"));
        format!("--gres=gpu:{count}{}", others.unwrap_or_default())
    }
}

/// For `gpu:a100:2`, `gres/gpu=1` and the like.
fn is_gpu(resource: &str) -> bool {
    resource.split([':', '/', '=']).find(|part| *part != "gres").is_some_and(|name| GPU_NAMES.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(options: &str, variable: (&str, &str)) -> Option<String> {
        let options = Vec::from_iter(options.split(' ').map(String::from));
        let asked = Resources::of(&options, |name| (name == variable.0).then(|| variable.1.to_owned()));
        (!asked.decide_gpus).then(|| asked.with_gpus(2))
    }

    #[test]
    fn other_resources_are_asked_for_along_with_the_gpus() {
        for options in ["--gres=lscratch:10", "--gres lscratch:10", "--gres=gpu:4 --gres=lscratch:10 --gres-flags=x"] {
            assert_eq!(asked(options, ("SBATCH_GRES", "gpu:1")).unwrap(), "--gres=gpu:2,lscratch:10", "{options}");
        }
        assert_eq!(asked("-t 5", ("SBATCH_GRES", "gpufs:1,nic")).unwrap(), "--gres=gpu:2,gpufs:1,nic");
        for options in ["--tres-per-task=cpu=4", "--gpu-bind=closest", "-JGo", "--gres="] {
            assert_eq!(asked(options, ("SBATCH_GPUS", "")).unwrap(), "--gres=gpu:2", "{options}");
        }
    }

    #[test]
    fn the_users_own_choice_of_gpus_stands() {
        let lists = ["--gres=nic,gpu:a100:2", "--gres gres:gpu", "--gres=shard:1", "--gres=none", "--tres=gres/gpu=1"];
        for options in lists.into_iter().chain(["--gpus 1", "--gpus-per-node=1", "-G1", "-vG 1"]) {
            assert_eq!(asked(options, ("", "")), None, "{options}");
        }
        for variable in [("SBATCH_GRES", "gpu:1"), ("SBATCH_GPUS_PER_TASK", "1")] {
            assert_eq!(asked("-t 5", variable), None, "{variable:?}");
        }
    }
}
