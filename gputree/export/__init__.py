"""Fitted models for other systems. Each reads only the trees and the schema."""
