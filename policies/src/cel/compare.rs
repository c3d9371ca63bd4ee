//! Compares two expressions by their form, with lists, parameters and named expressions put in.
//!
//! "No" means only that the form does not show it. Calls on which an expression fails are left out of account.

use super::{Expression, Kind, Node, Operator};
use crate::json::Json;
use crate::number::{self, Decimal};

/// Named expressions can double in size at each level, and `&&` and `||` branch.
const STEPS: usize = 200_000;

impl Expression {
    pub fn is_same(&self, other: &Self) -> bool {
        Comparison(STEPS).same(&self.root, &other.root)
    }

    /// Whether `other` holds for every call for which this does.
    pub fn implies(&self, other: &Self) -> bool {
        Comparison(STEPS).implies(&self.root, &other.root)
    }
}

/// The steps that are left.
struct Comparison(usize);

impl Comparison {
    fn step(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 > 0
    }

    fn implies(&mut self, a: &Node, b: &Node) -> bool {
        use Operator::{Greater, GreaterOrEqual, In, Less, LessOrEqual};
        if self.same(a, b) {
            return true;
        }
        match (kind(a), kind(b)) {
            _ if !self.step() => false,
            (Kind::Logic(true, parts), _) => parts.iter().all(|part| self.implies(part, b)),
            (_, Kind::Logic(false, parts)) => parts.iter().all(|part| self.implies(a, part)),
            (Kind::Logic(false, parts), _) if parts.iter().any(|part| self.implies(part, b)) => true,
            (_, Kind::Logic(true, parts)) => parts.iter().any(|part| self.implies(a, part)),
            (Kind::Not(a), Kind::Not(b)) => self.implies(b, a),
            (Kind::Binary(operator, a), Kind::Binary(other, b)) => {
                let ([a_left, a_right], [b_left, b_right]) = (&**a, &**b);
                let bounds = constant_number(a_right).zip(constant_number(b_right));
                let is_within = match (operator, other, bounds) {
                    (GreaterOrEqual, Greater, Some((a, b))) => a > b,
                    (Greater | GreaterOrEqual, Greater | GreaterOrEqual, Some((a, b))) => a >= b,
                    (LessOrEqual, Less, Some((a, b))) => a < b,
                    (Less | LessOrEqual, Less | LessOrEqual, Some((a, b))) => a <= b,
                    (In, In, _) => is_subset(a_right, b_right),
                    _ => false,
                };
                is_within && self.same(a_left, b_left)
            }
            _ => false,
        }
    }

    fn same(&mut self, a: &Node, b: &Node) -> bool {
        match (kind(a), kind(b)) {
            _ if !self.step() => false,
            (Kind::Constant(a), Kind::Constant(b)) => a.value == b.value,
            (Kind::Number(_), _) | (_, Kind::Number(_)) => constant_number(a) == constant_number(b),
            (Kind::Type(a), Kind::Type(b)) => a == b,
            (Kind::Variable(a), Kind::Variable(b)) => a == b,
            (Kind::Local(a), Kind::Local(b)) => a == b,
            (Kind::Field(a, x), Kind::Field(b, y)) | (Kind::Has(a, x), Kind::Has(b, y)) => x == y && self.same(a, b),
            (Kind::Index(a), Kind::Index(b)) => self.all_same(&**a, &**b),
            (Kind::List(a), Kind::List(b)) => self.all_same(a, b),
            (Kind::Map(a), Kind::Map(b)) => self.all_same(a.as_flattened(), b.as_flattened()),
            (Kind::Not(a), Kind::Not(b)) | (Kind::Trusted(a), Kind::Trusted(b)) => self.same(a, b),
            (Kind::Logic(x, a), Kind::Logic(y, b)) => x == y && self.all_same(&**a, &**b),
            (Kind::If(a), Kind::If(b)) => self.all_same(&**a, &**b),
            (Kind::Binary(x, a), Kind::Binary(y, b)) => x == y && self.all_same(&**a, &**b),
            (Kind::Call(x, a), Kind::Call(y, b)) => std::ptr::eq(*x, *y) && self.all_same(a, b),
            (Kind::Matches(a, x, _), Kind::Matches(b, y, _)) => x.as_str() == y.as_str() && self.same(a, b),
            (Kind::Seen(a), Kind::Seen(b)) => self.same(a, b),
            (
                Kind::Loop { kind: x, range: a, test: a_test, result: a_result },
                Kind::Loop { kind: y, range: b, test: b_test, result: b_result },
            ) => {
                x == y
                    && self.same(a, b)
                    && [(a_test, b_test), (a_result, b_result)].into_iter().all(|parts| match parts {
                        (Some(a), Some(b)) => self.same(a, b),
                        (a, b) => a.is_none() && b.is_none(),
                    })
            }
            _ => false,
        }
    }

    fn all_same(&mut self, a: &[Node], b: &[Node]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same(a, b))
    }
}

fn kind(node: &Node) -> &Kind {
    if let Kind::Shared(shared) = &node.kind { kind(shared) } else { &node.kind }
}

fn constant_number(node: &Node) -> Option<Decimal> {
    match kind(node) {
        Kind::Number(number) => Some(number.clone()),
        Kind::Constant(constant) => number::parse(constant.value.as_number()?.as_str()),
        _ => None,
    }
}

fn is_subset(a: &Node, b: &Node) -> bool {
    let items = |node| match kind(node) {
        Kind::Constant(list) => {
            Some(list.value.as_array()?.iter().map(Json::to_string).collect::<std::collections::BTreeSet<_>>())
        }
        _ => None,
    };
    items(a).zip(items(b)).is_some_and(|(a, b)| a.is_subset(&b))
}
