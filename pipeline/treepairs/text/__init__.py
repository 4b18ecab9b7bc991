"""Words, and the trees and vectors on which a text's mass lies. No files and no cluster."""
