# A table for few distinct states, and otherwise the best of linear, trees and nn on held-out rows.
{}
