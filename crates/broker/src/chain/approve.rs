//! The chain's last two steps, for a command that needs an approval: a model, and then a person.

use keyfold_guard::{Level, Subject, Verdict, text};
use keyfold_store::Mode;

use super::{Alert, Approver, Assessment, Chain, Decision, grants, reviewer};
use crate::{BrokerError, Profile};

impl Chain<'_> {
    pub(crate) fn approve(
        &self,
        subject: &Subject,
        assessment: Assessment,
        approver: Option<&dyn Approver>,
    ) -> Result<Assessment, BrokerError> {
        let assessment = self.review(subject, assessment);
        let (Verdict::Ask, Some(profile)) = (assessment.verdict, self.profile) else {
            return Ok(assessment);
        };
        let (verdict, by) = match approver {
            Some(approver) => {
                self.ask_person(profile, self.masked(subject), &assessment, approver)?
            }
            None => (Verdict::Deny, "nobody"),
        };
        Ok(assessment.decided(verdict, by))
    }

    /// In smart mode, lets the model decide if it may and can.
    pub(crate) fn review(&self, subject: &Subject, mut assessment: Assessment) -> Assessment {
        if let (Verdict::Ask, Some(profile)) = (assessment.verdict, self.profile)
            && self.approvals.mode() == Mode::Smart
            && self.context.input.is_empty()
            && assessment.findings.iter().all(reviewer::may_judge)
        {
            match self.ask_model(profile, &self.masked(subject), &assessment) {
                Ok(verdict) => return assessment.decided(verdict, "model"),
                Err(why) => {
                    assessment.notes.push(format!("the reviewing model did not decide: {why}"))
                }
            }
        }
        assessment
    }

    fn ask_model(
        &self,
        profile: &Profile,
        masked: &str,
        assessment: &Assessment,
    ) -> Result<Verdict, String> {
        let bare = text::without_comments(masked);
        if bare != masked && !self.read(bare.clone()).reads_as(&self.read(masked.into())) {
            return Err("its comments cannot be told from its code".into());
        }
        reviewer::review(self.approvals.reviewer(), profile, &bare, &assessment.findings)
    }

    fn ask_person(
        &self,
        profile: &Profile,
        masked: String,
        assessment: &Assessment,
        approver: &dyn Approver,
    ) -> Result<(Verdict, &'static str), BrokerError> {
        let findings = &assessment.findings;
        let grantable = findings.iter().all(|one| one.level == Level::Ask);
        let offered = [
            (Decision::Once, true),
            (Decision::Session, grantable && self.session.is_some()),
            (
                Decision::Always,
                grantable && findings.iter().all(|one| grants::may_stand(&one.rule)),
            ),
            (Decision::Deny, true),
        ];
        let choices = offered.into_iter().filter_map(|(choice, works)| works.then_some(choice));
        let alert = Alert {
            profile: profile.name(),
            session: self.session.as_deref(),
            folder: &text::visible(&self.redactor.redact_command(self.context.folder.as_bytes())),
            command: &text::visible(&masked),
            findings,
            notes: &assessment.notes,
            choices: &choices.collect::<Vec<_>>(),
            timeout: self.approvals.timeout(),
            grant_life: self.approvals.grant_life(false),
        };
        // The wait may end with this process, and no answer to record.
        self.record("run.ask", masked, assessment)?;
        let session = match approver.ask(&alert) {
            None if approver.was_interrupted() => return Ok((Verdict::Deny, "interrupted")),
            None => return Ok((Verdict::Deny, "timeout")),
            Some(decision) if !alert.choices.contains(&decision) => {
                return Ok((Verdict::Deny, "person"));
            }
            Some(Decision::Deny) => return Ok((Verdict::Deny, "person")),
            Some(Decision::Once) => return Ok((Verdict::Allow, "person")),
            Some(Decision::Session) => self.session.as_deref(),
            Some(Decision::Always) => None,
        };
        let rules = findings.iter().map(|finding| &*finding.rule);
        let life = self.approvals.grant_life(session.is_some());
        // It is the approver who grants, and not the holder of the token that asked.
        self.broker.clone().without_token().store_grants(profile.name(), rules, session, life)?;
        Ok((Verdict::Allow, "person"))
    }
}
