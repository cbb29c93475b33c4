//! The forge as a parameter of a test.

use crate::World;
use crate::github::{Auth, GitHub};
use crate::gitlab::{BOT_LOGIN, GitLab};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Forge {
    GitHub,
    GitLab,
}

impl Forge {
    /// Starts the fake and points `world` at it. On GitLab, a project's access token stands for
    /// both the job's and the App's.
    pub fn start(self, world: &mut World, auth: Auth) -> GitHub {
        match self {
            Self::GitHub => {
                let github = GitHub::start();
                github.connect(world, auth);
                github
            }
            Self::GitLab => {
                let login = if auth == Auth::Personal { auth.login() } else { BOT_LOGIN };
                let gitlab = GitLab::start();
                gitlab.connect(world, login);
                gitlab.into()
            }
        }
    }
}

/// Makes the tests `story::github` and `story::gitlab` of `fn story(forge: Forge)`.
///
/// A story without this line is dead code, which the lint refuses.
#[macro_export]
macro_rules! on_each_forge {
    ($story:ident) => {
        mod $story {
            #[test]
            fn github() {
                super::$story($crate::Forge::GitHub);
            }

            #[test]
            fn gitlab() {
                super::$story($crate::Forge::GitLab);
            }
        }
    };
}
