//! An agent's own errors, made fit for a caller.

use gate_protocol::{A2aError, Reason, Refusal};

use super::Inspector;

impl Inspector {
    pub(crate) fn fault(&mut self, mut fault: A2aError) -> Result<A2aError, Refusal> {
        if fault.is_task_not_found() {
            // SDKs word it differently, and a forgotten task must look like someone else's.
            return Ok(A2aError::from(&Reason::TaskNotFound.because("")));
        }
        if !self.exposure().metadata {
            fault.withhold_text();
        }
        fault.clean(&mut self.cleaner)?;
        let (addresses, mut repeats_secret) = (self.access.upstream.addresses(), false);
        fault.rewrite(&mut |text| {
            let text = addresses
                .iter()
                .fold(self.ids.show_in(text), |text, address| text.replace(address, "[agent]"));
            let mut bytes = text.into_bytes();
            repeats_secret |= self.guard(&mut bytes).is_err();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        if repeats_secret {
            fault.withhold_text();
        }
        Ok(fault)
    }
}
