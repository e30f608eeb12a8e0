//! Reads `rules` and `rate_limits`.

use foldhash::HashMap;

use super::conditions;
use super::defined::Defined;
use super::keys::{rate_limit, rule};
use super::reader::Report;
use super::yaml::Node;
use crate::Per;
use crate::rate_limit::RateLimit;
use crate::rates::digest;
use crate::rules::{Grant, Rule};
use crate::scope::{Scoped, ScopedEntry, Selection};

pub(super) fn read_rules(defined: &Defined<'_>, sections: &[&Node]) -> Scoped<Rule> {
    defined.check_names(sections, "rule");
    Scoped::new(
        sections
            .iter()
            .map(|section| defined.entry(section, |agents| read_rule(defined, section, agents)))
            .collect(),
    )
}

pub(super) fn read_rate_limits(defined: &Defined<'_>, sections: &[&Node]) -> Scoped<RateLimit> {
    defined.check_names(sections, "rate limit");
    let mut repeats = HashMap::default();
    let entries = sections.iter().filter_map(|section| {
        let ScopedEntry { callers, agents, item: () } = defined.entry(section, |_| ());
        let except = defined.except(section, &callers, "rate limit");
        let item = read_rate_limit(defined, section, &agents, except, &mut repeats)?;
        Some(ScopedEntry { callers, agents, item })
    });
    Scoped::new(entries.collect())
}

fn read_rule(defined: &Defined<'_>, section: &Node, agents: &Selection) -> Rule {
    let reader = defined.reader;
    let (allows, denies) = (section.get(rule::ALLOW).is_some(), section.get(rule::DENY).is_some());
    if !allows && !denies && section.text().is_none() {
        reader.error(section, "a rule needs `allow` or `deny`");
    }
    for (key, _) in [rule::ANY_TASK, rule::SHOW_SKILLS, rule::REQUIRE_SKILL]
        .into_iter()
        .filter_map(|key| section.entry(key))
    {
        if denies && !allows {
            reader.error(key, "this key goes with `allow`");
        }
    }
    let observe = section.says(rule::MODE, "observe");
    if let Some(mode) = section.get(rule::MODE).filter(|_| observe && allows) {
        Report::error(mode.at, "`mode: observe` is for rules that only deny")
            .help("what no rule allows is always refused")
            .to(reader);
    }
    let mut skills = section.strings(rule::SHOW_SKILLS);
    skills.sort();
    skills.dedup();
    let require_skill = reader.flag(section, rule::REQUIRE_SKILL);
    if let Some((key, _)) = section.entry(rule::REQUIRE_SKILL).filter(|_| require_skill && skills.is_empty())
    {
        reader.error(key, "`require_skill` needs the skills, in `show_skills`");
    }
    let place = reader.label(section);
    let rule = Rule {
        name: section.string(rule::NAME).as_deref().unwrap_or(&place).into(),
        place,
        allow: defined.actions(section.list(rule::ALLOW), agents),
        deny: defined.actions(section.list(rule::DENY), agents),
        via: section.get(rule::VIA).map(|list| read_via(defined, section, list)),
        when: section.get(rule::WHEN).and_then(|node| conditions::of_rule(defined, node)),
        observe,
        grant: Grant {
            any_task: reader.flag(section, rule::ANY_TASK) && section.get(rule::VIA).is_none(),
            show_skills: section.get(rule::SHOW_SKILLS).map(|_| skills.into()),
            require_skill,
        },
    };
    section.get(rule::WHEN).into_iter().for_each(|node| conditions::check_operations(reader, node, &rule));
    rule
}

fn read_via(defined: &Defined<'_>, section: &Node, list: &Node) -> Selection {
    if let Some((key, _)) =
        section.entry(rule::ANY_TASK).filter(|_| defined.reader.flag(section, rule::ANY_TASK))
    {
        Report::warning(key.at, "`any_task` has no effect with `via`")
            .help("an agent reaches only the tasks that it started for that user")
            .to(defined.reader);
    }
    for node in list.items() {
        if let Some(idle) =
            defined.agents.iter().find(|agent| !agent.delegates && node.text() == Some(&agent.name))
        {
            Report::warning(node.at, format!("no call can come through `{}`", idle.name))
                .help(format!("give the caller whose credential it uses `agent: {}`", idle.name))
                .to(defined.reader);
        }
    }
    defined.agent_names.select(defined.reader, Some(list))
}

fn read_rate_limit(
    defined: &Defined<'_>,
    section: &Node,
    agents: &Selection,
    except: Selection,
    repeats: &mut HashMap<String, usize>,
) -> Option<RateLimit> {
    let reader = defined.reader;
    let mut actions = defined.actions(section.list(rate_limit::OPERATIONS), agents);
    actions.all |= section.get(rate_limit::OPERATIONS).is_none();
    let burst = section.get(rate_limit::BURST).and_then(|node| reader.count(node)?.try_into().ok());
    let rate = reader.rate(section.get(rate_limit::RATE)?)?;
    let per = [Per::Caller, Per::Agent]
        .into_iter()
        .find(|per| section.says(rate_limit::PER, per.as_str()))
        .unwrap_or(Per::Principal);
    let observe = section.says(rate_limit::MODE, "observe");

    // A bucket keeps its level while its entry keeps its name or, with no name, its scope.
    let scope = [rate_limit::CALLERS, rate_limit::AGENTS, rate_limit::OPERATIONS].map(|key| {
        let mut names = section.strings(key);
        names.sort();
        names.join(",")
    });
    let known_as = section.string(rate_limit::NAME).unwrap_or_else(|| scope.join("\n"));
    let identity = format!("{known_as}\n{}\n{}\n{observe}", per.as_str(), rate.period.as_millis());
    let repeat = *repeats.entry(identity.clone()).and_modify(|count| *count += 1).or_default();
    Some(RateLimit {
        name: section.string(rate_limit::NAME).unwrap_or_else(|| reader.label(section)).into(),
        identity: digest(&format!("{identity}\n{repeat}")),
        except,
        actions,
        rate,
        burst: burst.unwrap_or(rate.count),
        per,
        observe,
    })
}
