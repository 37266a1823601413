claims: context
