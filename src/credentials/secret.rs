use secrecy::SecretString;

use crate::config::{Secret, read_text};
use crate::model::{ErrorKind, SourceError};

/// The secret's current value. Call this before each use: a file is read every time, so that a
/// rotated secret needs no restart.
pub fn read_secret(secret: &Secret) -> Result<SecretString, SourceError> {
    let path = match secret {
        Secret::Inline(text) => return Ok(text.expose().into()),
        Secret::File(path) => path,
    };
    let problem = match read_text(path) {
        Ok(text) if !text.trim().is_empty() => return Ok(text.trim().into()),
        Ok(_) => "it is empty".to_owned(),
        Err(problem) => problem,
    };
    let message = format!("cannot read the secret file {}: {problem}", path.display());
    Err(SourceError::new(ErrorKind::Unauthenticated, message)
        .with_fix("Mount the file, and make it readable by the user that runs queuewatch."))
}
