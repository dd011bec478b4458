"""The verbs: each is one function, which is a method of `KnowledgeBase` and declares its command too."""
