//! State as GraphQL shows it, and the mutations.

use serde_json::{Value, json};

use super::graphql::Failure;
use super::state::{Board, Comment, Field, Issue, Pull, Repo, State, Thread, Token};
use super::{git, render};

pub(super) struct Graph<'a> {
    pub(super) state: &'a mut State,
    pub(super) token: Token,
}

fn missing(what: &str) -> Failure {
    ("NOT_FOUND", format!("Could not resolve to {what}."))
}

fn forbidden<E>(_: E) -> Failure {
    ("FORBIDDEN", "Resource not accessible by integration".to_owned())
}

/// A bot's login has no suffix here.
fn actor(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        Some(slug) => json!({"__typename": "Bot", "login": slug}),
        None => json!({"__typename": "User", "login": login}),
    }
}

fn repository(repo: &Repo) -> Value {
    let allows = |method| repo.merge_methods.contains(&method);
    json!({
        "__typename": "Repository", "nameWithOwner": repo.name,
        "visibility": repo.visibility.to_uppercase(), "squashMergeAllowed": allows("squash"),
        "mergeCommitAllowed": allows("merge"), "rebaseMergeAllowed": allows("rebase"),
    })
}

fn item(repo: &Repo, issue: &Issue) -> Value {
    let merged = issue.pull.as_ref().is_some_and(|pull| pull.merged);
    let state = if issue.open {
        "OPEN"
    } else if merged {
        "MERGED"
    } else {
        "CLOSED"
    };
    let shared = json!({
        "__typename": "Issue", "id": format!("I_{}", issue.id), "number": issue.number,
        "title": issue.title, "state": state, "author": actor(&issue.author),
        "createdAt": issue.created_at, "repository": repository(repo),
    });
    let Some(pull) = &issue.pull else { return shared };
    let more = json!({
        "__typename": "PullRequest", "isDraft": pull.draft, "mergeStateStatus": pull.merge_state,
        "isMergeQueueEnabled": repo.merge_queue,
        "autoMergeRequest": pull.auto_merge.as_ref().map(|_| {
            let (by, at) = pull.armer.clone().unzip();
            json!({"enabledAt": at.unwrap_or(issue.updated_at), "enabledBy": by.as_deref().map(actor)})
        }),
    });
    render::merge(shared, more)
}

fn field(field: &Field) -> Value {
    let options: Value =
        field.options.iter().map(|name| json!({"id": format!("O_{name}"), "name": name})).collect();
    let kind =
        if field.kind == "SINGLE_SELECT" { "ProjectV2SingleSelectField" } else { "ProjectV2Field" };
    let id = format!("F_{}", field.name);
    json!({"__typename": kind, "id": id, "name": field.name, "dataType": field.kind, "options": options})
}

fn board_id(board: &Board) -> String {
    format!("PVT_{}_{}", board.owner, board.number)
}

fn card_id(board: &Board, (repo, number): &(String, u64)) -> String {
    format!("{}_{repo}_{number}", board_id(board))
}

/// The number in an id such as `I_12`.
fn id(value: &Value, prefix: &str) -> Option<u64> {
    value.as_str()?.strip_prefix(prefix)?.parse().ok()
}

impl Graph<'_> {
    /// A field that the object does not hold itself.
    pub(super) fn resolve(
        &mut self,
        object: &Value,
        kind: &str,
        name: &str,
        arguments: &Value,
    ) -> Result<Value, Failure> {
        let text = |name: &str| arguments[name].as_str().unwrap_or_default();
        let number = arguments["number"].as_u64().unwrap_or_default();
        match (kind, name) {
            ("Mutation", _) => self.mutate(name, &arguments["input"]),
            ("Query", "viewer") => Ok(json!({"login": self.token.login})),
            ("Query", "repository") => {
                let repo = self.state.find_repo(&format!("{}/{}", text("owner"), text("name")));
                repo.filter(|repo| self.token.sees(repo))
                    .map(repository)
                    .ok_or_else(|| missing("a Repository"))
            }
            ("Query", "repositoryOwner") => {
                Ok(json!({"__typename": "Organization", "login": text("login")}))
            }
            ("Query", "node") if text("id").starts_with("PRR_") => {
                let pulls = self.state.all_issues().filter_map(|(_, issue)| issue.pull.as_ref());
                let mut reviews = pulls.flat_map(|pull| &pull.reviews);
                let review = reviews.find(|it| Some(it.id) == id(&arguments["id"], "PRR_"));
                let hidden = review.ok_or_else(|| missing("a node"))?.minimized;
                Ok(json!({"__typename": "PullRequestReview", "isMinimized": hidden}))
            }
            ("Query", "node") => {
                let mut threads =
                    self.state.all_issues().flat_map(|(repo, issue)| self.threads(repo, issue));
                threads
                    .find(|thread| thread["id"] == arguments["id"])
                    .ok_or_else(|| missing("a node"))
            }
            ("Repository", "ref") => {
                let repo = &self.state.repos[object["nameWithOwner"].as_str().unwrap()];
                let branch = text("qualifiedName").trim_start_matches("refs/heads/");
                let rule = repo
                    .signed_branches
                    .contains(branch)
                    .then(|| json!({"requiresSignatures": true}));
                Ok(git::branches(repo).get(branch).map(|_| json!({"refUpdateRule": rule})).into())
            }
            ("Repository", "issue" | "pullRequest" | "issueOrPullRequest") => {
                let repo = &self.state.repos[object["nameWithOwner"].as_str().unwrap()];
                let fits =
                    |it: &&Issue| name != if it.pull.is_some() { "issue" } else { "pullRequest" };
                let issue = repo
                    .issue(number)
                    .filter(fits)
                    .ok_or_else(|| missing("an item of that number"))?;
                let permission = if issue.pull.is_some() { "pull_requests" } else { "issues" };
                self.token.may_read(repo, permission).map_err(forbidden)?;
                Ok(item(repo, issue))
            }
            ("Issue" | "PullRequest", _) => {
                let (repo, issue) = self.state.by_id(id(&object["id"], "I_").unwrap()).unwrap();
                self.item_field(repo, issue, name)
                    .ok_or(("UNDEFINED", format!("{kind} has no field {name}")))
            }
            ("Organization", "projectV2") => {
                let board =
                    self.boards().find(|it| object["login"] == it.owner && it.number == number);
                let board = board.ok_or_else(|| missing("a ProjectV2"))?;
                let cards: Value = board.cards.keys().map(|key| self.card(board, key)).collect();
                let fields: Value = board.fields.iter().map(field).collect();
                Ok(json!({"id": board_id(board), "items": cards, "fields": fields}))
            }
            _ => Err(("UNDEFINED", format!("{kind} has no field {name}"))),
        }
    }

    fn item_field(&self, repo: &Repo, issue: &Issue, name: &str) -> Option<Value> {
        let references = || {
            self.state.references(repo, issue.number).into_iter().filter(|it| self.token.sees(it.0))
        };
        Some(match name {
            "userContentEdits" => {
                let edits = issue.events.iter().rev().filter(|event| event.kind == "edited");
                let mut edits: Vec<_> = edits.map(|event| (event.at, &event.actor)).collect();
                let earlier = issue.events.iter().rev().filter(|event| event.kind == "edited");
                let texts = std::iter::once(&issue.body).chain(earlier.map(|event| &event.detail));
                if !edits.is_empty() {
                    edits.push((issue.created_at, &issue.author));
                }
                edits.iter().zip(texts).map(|((at, editor), text)| json!({"editedAt": at, "editor": actor(editor), "diff": text})).collect()
            }
            "closedByPullRequestsReferences" => {
                references().filter(|(_, it, closes)| *closes && it.open).map(|(repo, it, _)| item(repo, it)).collect()
            }
            "timelineItems" => references()
                .map(|(repo, it, _)| json!({"__typename": "CrossReferencedEvent", "source": item(repo, it)}))
                .collect(),
            "projectItems" => {
                let key = (repo.name.clone(), issue.number);
                self.boards().filter(|it| it.cards.contains_key(&key)).map(|it| self.card(it, &key)).collect()
            }
            "reviewThreads" => self.threads(repo, issue).into(),
            _ => return None,
        })
    }

    fn boards(&self) -> impl Iterator<Item = &Board> {
        self.state.boards.iter().filter(|_| self.token.holds("organization_projects", "read"))
    }

    fn card(&self, board: &Board, key: &(String, u64)) -> Value {
        let value = |it: &Field| {
            let (kind, name) = match it.kind {
                "NUMBER" => ("Number", "number"),
                "TEXT" => ("Text", "text"),
                "DATE" => ("Date", "date"),
                _ => ("SingleSelect", "name"),
            };
            let (kind, value) =
                (format!("ProjectV2ItemField{kind}Value"), board.cards[key].get(&it.name)?);
            Some(json!({"__typename": kind, "field": field(it), name: value}))
        };
        let repo = &self.state.repos[&key.0];
        json!({
            "id": card_id(board, key), "project": {"id": board_id(board)},
            "content": self.token.sees(repo).then(|| item(repo, repo.issue(key.1).unwrap())),
            "fieldValues": board.fields.iter().filter_map(value).collect::<Value>(),
        })
    }

    fn threads(&self, repo: &Repo, issue: &Issue) -> Vec<Value> {
        let Some(pull) = issue.pull.as_ref().filter(|_| self.token.sees(repo)) else {
            return Vec::new();
        };
        let page = render::page_url(&self.state.url, repo, issue);
        let show = |thread: &Thread| {
            let comment = |it: &Comment| {
                json!({
                    "fullDatabaseId": it.id.to_string(), "author": actor(&it.author), "body": it.body,
                    "state": if pull.is_pending(thread) { "PENDING" } else { "SUBMITTED" },
                    "url": format!("{page}#discussion_r{}", it.id),
                    "createdAt": it.created_at, "updatedAt": it.updated_at,
                })
            };
            json!({
                "__typename": "PullRequestReviewThread", "id": format!("PRRT_{}", thread.id()),
                "path": thread.path, "line": thread.line, "isResolved": thread.resolved,
                "resolvedBy": thread.resolver.as_ref().map(|(login, _)| json!({"login": login})),
                "comments": thread.comments.iter().map(comment).collect::<Value>(),
            })
        };
        let visible =
            |it: &&Thread| !pull.is_pending(it) || it.comments[0].author == self.token.login;
        pull.threads.iter().filter(visible).map(show).collect()
    }

    /// The pull request that `holds` picks, if the token may write to it.
    fn pull(
        &mut self,
        needs: &[&str],
        holds: impl Fn(&Issue, &Pull) -> bool,
    ) -> Result<(String, &mut Pull), Failure> {
        let found = self
            .state
            .all_issues()
            .find(|(_, it)| it.pull.as_ref().is_some_and(|pull| holds(it, pull)));
        let (repo, issue) = found.ok_or_else(|| missing("a node with that global id"))?;
        needs.iter().try_for_each(|it| self.token.may_write(repo, it, 3).map_err(forbidden))?;
        let (name, number) = (repo.name.clone(), issue.number);
        let issue = self.state.repos.get_mut(&name).unwrap().issue_mut(number).unwrap();
        Ok((name, issue.pull.as_mut().unwrap()))
    }

    fn mutate(&mut self, name: &str, input: &Value) -> Result<Value, Failure> {
        let refuse = |why: &str| Err(("UNPROCESSABLE", why.to_owned()));
        let doer = Some((self.token.login.clone(), self.state.now()));
        match name {
            "minimizeComment" => {
                let wanted = id(&input["subjectId"], "PRR_");
                let (_, pull) = self.pull(&["pull_requests"], |_, it| {
                    it.reviews.iter().any(|r| Some(r.id) == wanted)
                })?;
                pull.reviews
                    .iter_mut()
                    .filter(|it| Some(it.id) == wanted)
                    .for_each(|it| it.minimized = true);
            }
            "resolveReviewThread" | "unresolveReviewThread" => {
                let wanted = |thread: &Thread| Some(thread.id()) == id(&input["threadId"], "PRRT_");
                let (_, pull) = self
                    .pull(&["contents", "pull_requests"], |_, it| it.threads.iter().any(wanted))?;
                let thread = pull.threads.iter_mut().find(|it| wanted(it)).unwrap();
                (thread.resolved, thread.resolver) = (name == "resolveReviewThread", doer);
            }
            "addPullRequestReviewThread" => return self.add_file_thread(input),
            "enablePullRequestAutoMerge" => {
                let wanted = id(&input["pullRequestId"], "I_");
                let (_, pull) =
                    self.pull(&["contents", "pull_requests"], |it, _| Some(it.id) == wanted)?;
                if pull.merge_state == "CLEAN" {
                    return refuse("Pull request Pull request is in clean status");
                }
                if input["expectedHeadOid"].as_str().is_some_and(|head| head != pull.head_sha) {
                    return refuse("Pull request Head branch was modified");
                }
                pull.auto_merge = Some(input["mergeMethod"].as_str().unwrap_or("MERGE").to_owned());
                pull.armer = doer;
            }
            "disablePullRequestAutoMerge" => {
                let wanted = id(&input["pullRequestId"], "I_");
                self.pull(&["contents", "pull_requests"], |it, _| Some(it.id) == wanted)?
                    .1
                    .auto_merge = None;
            }
            "updateProjectV2ItemFieldValue" => self.set_field(input)?,
            _ => return Err(("UNDEFINED", format!("Mutation has no field {name}"))),
        }
        Ok(json!({"clientMutationId": null}))
    }

    fn add_file_thread(&mut self, input: &Value) -> Result<Value, Failure> {
        let review = id(&input["pullRequestReviewId"], "PRR_");
        let first =
            Comment::new(&self.token.login, input["body"].as_str().unwrap(), self.state.now());
        let holds = |_: &Issue, it: &Pull| {
            it.reviews.iter().any(|r| Some(r.id) == review && r.state == "PENDING")
        };
        let (repo, pull) = self.pull(&["pull_requests"], holds)?;
        let (base, head) = (pull.base_sha.clone(), pull.head_sha.clone());
        let files = git::changes(&self.state.repos[&repo], &base, &head);
        if input["subjectType"] != "FILE"
            || !files.iter().any(|file| file["filename"] == input["path"])
        {
            return Ok(json!({"thread": null}));
        }
        let thread = Thread::new(review, input["path"].as_str().unwrap(), None, "RIGHT", first);
        let id = self.pull(&[], holds)?.1.threads.push_mut(thread).id();
        Ok(json!({"thread": {"id": format!("PRRT_{id}")}}))
    }

    fn set_field(&mut self, input: &Value) -> Result<(), Failure> {
        if !self.token.holds("organization_projects", "write") {
            return Err(forbidden(()));
        }
        let board = self.state.boards.iter_mut().find(|it| input["projectId"] == board_id(it));
        let board = board.ok_or_else(|| missing("a ProjectV2"))?;
        let key = board.cards.keys().find(|key| input["itemId"] == card_id(board, key)).cloned();
        let target = board.fields.iter().find(|it| input["fieldId"] == field(it)["id"]);
        let (key, target) = key.zip(target).ok_or_else(|| missing("a node with that global id"))?;
        let given = &input["value"];
        let value = match target.kind {
            "SINGLE_SELECT" => json!(
                target.options.iter().find(|it| given["singleSelectOptionId"] == format!("O_{it}"))
            ),
            kind => given[kind.to_lowercase()].clone(),
        };
        if value.is_null() {
            return Err(("UNPROCESSABLE", "The value does not suit the field".to_owned()));
        }
        board.cards.get_mut(&key).unwrap().insert(target.name.clone(), value);
        Ok(())
    }
}
