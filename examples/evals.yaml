app: app.py
metrics: [context_overlap, token_f1]
evaluators:
  - actionRef: /flow/qaFlow
    extractors:
      # The model saw only what this step kept, so judge its answer against that.
      context: {outputOf: keepReviewed}
